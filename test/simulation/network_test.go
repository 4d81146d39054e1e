package simulation

import (
	"errors"
	"slices"
)

// errNoReply is all that a sender learns of a request that timed out.
var errNoReply = errors.New("no reply")

// worker is one key of one work queue: it waits for each request's reply.
type worker struct {
	name string
	// waiting is nil while the worker is free.
	waiting *request
	// idle is set from one turn until there is a reason for another.
	idle bool
}

// takeTurn reports whether the worker has anything to look at.
func (w *worker) takeTurn() bool {
	if w.waiting != nil || w.idle {
		return false
	}
	w.idle = true
	return true
}

// request is a read or a write on its way to an API server.
type request struct {
	from  *worker
	what  string
	serve func() error
	// then, if not nil, is what the sender does next.
	then func(error)
}

// network holds the requests that have been sent and have not landed.
type network struct {
	// awaited have a worker waiting for them. late have been given up, which does
	// not keep them from landing.
	awaited, late []*request
	sent          int
	logf          func(format string, args ...any)
}

func (n *network) send(from *worker, what string, serve func() error, then func(error)) {
	from.waiting = &request{from: from, what: what, serve: serve, then: then}
	n.awaited = append(n.awaited, from.waiting)
	n.sent++
	n.logf("%s sends %s", from.name, what)
}

func (n *network) deliver(r *request) {
	n.reply(r, n.land(r, ""))
}

func (n *network) loseReply(r *request) {
	_ = n.land(r, ", and its reply is lost")
	n.reply(r, errNoReply)
}

func (n *network) drop(r *request) {
	n.logf("%s from %s is lost", r.what, r.from.name)
	n.reply(r, errNoReply)
}

func (n *network) timeOut(r *request) {
	n.logf("%s gives up on %s", r.from.name, r.what)
	n.late = append(n.late, r)
	n.reply(r, errNoReply)
}

// orphan is for a worker whose process has died.
func (n *network) orphan(w *worker) {
	if r := w.waiting; r != nil {
		r.then = nil
		n.timeOut(r)
	}
}

func (n *network) deliverLate(r *request) {
	n.late = without(n.late, r)
	_ = n.land(r, " late")
}

func (n *network) land(r *request, how string) error {
	err := r.serve()
	if err != nil {
		n.logf("%s from %s lands%s: %v", r.what, r.from.name, how, err)
	} else {
		n.logf("%s from %s lands%s", r.what, r.from.name, how)
	}
	return err
}

func (n *network) reply(r *request, err error) {
	n.awaited, r.from.waiting, r.from.idle = without(n.awaited, r), nil, false
	if r.then != nil {
		r.then(err)
	}
}

func without(requests []*request, r *request) []*request {
	return slices.DeleteFunc(requests, func(other *request) bool { return other == r })
}
