package numa

import (
	"fmt"
	"slices"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// maxVerdicts is for how many shapes of pod a node remembers its answer.
const maxVerdicts = 8

// question is what each node is asked in one scheduling cycle.
type question struct {
	containers []container
	strategy   ScoringStrategy
	// shape is equal for questions that get the same answers.
	shape unique.Handle[string]
	// err is set if the reports could not be read.
	err error
}

func questionOf(pod *corev1.Pod, strategy ScoringStrategy) *question {
	containers := containersOf(pod)
	return &question{containers: containers, strategy: strategy, shape: unique.Make(fmt.Sprint(containers, strategy))}
}

func (q *question) Clone() fwk.StateData { return q }

// verdict is a node's answer to the pods of one shape.
type verdict struct {
	shape             unique.Handle[string]
	admits, willAdmit bool
	score             int64
}

func (a account) verdictOn(q *question, r *Report) verdict {
	v := verdict{shape: q.shape, admits: true, willAdmit: true}
	n := r.needOf(q.containers)
	if len(n) == 0 {
		return v
	}
	if r.single {
		v.admits = a.admits(n)
		v.willAdmit = v.admits || a.freed != nil && a.willAdmit(n)
	}
	available, _ := admitInOrder(a.available, slices.Concat(a.admitted, a.coming))
	v.score = q.strategy.score(r, available, n)
	return v
}

// verdicts are a node's answers for one generation of the scheduler's NodeInfo. A pod changes
// one node, so the others need not work theirs out again for the next pod like it.
type verdicts struct {
	generation int64
	// given has the latest first.
	given [maxVerdicts]verdict
	account
}

func (a account) isDue() bool { return !a.until.IsZero() && time.Now().After(a.until) }

// answer goes by the scheduler's own view of the node, which has the pods that are being bound.
func (on *node) answer(q *question, info fwk.NodeInfo) verdict {
	known := on.cached.Load()
	if known == nil || known.generation != info.GetGeneration() || known.isDue() {
		var present []resident
		for _, pod := range info.GetPods() {
			present = on.appendResident(present, pod.GetPod())
		}
		known = &verdicts{generation: info.GetGeneration(), account: accountOf(on.receipt, present, time.Now())}
	}
	if i := slices.IndexFunc(known.given[:], func(v verdict) bool { return v.shape == q.shape }); i >= 0 {
		return known.given[i]
	}
	next := *known
	copy(next.given[1:], known.given[:])
	next.given[0] = known.verdictOn(q, on.Report)
	on.cached.Store(&next)
	return next.given[0]
}
