package lab

import (
	"context"
	"io"
	"net"
	"sync/atomic"
)

// balancer stands in for a webhook's Service: it gives each connection to the next ready replica.
type balancer struct {
	port     port
	replicas func() []*replica
	next     atomic.Uint32
}

func newBalancer(ctx context.Context, replicas func() []*replica) (*balancer, error) {
	listener, err := listen()
	if err != nil {
		return nil, err
	}
	b := &balancer{port: port(listener.Addr().(*net.TCPAddr).Port), replicas: replicas}
	go serve(ctx, listener, b.forward)
	return b, nil
}

// forward probes when a connection comes, which is rare, so that an idle lab need not.
func (b *balancer) forward(_ context.Context, client *net.TCPConn) {
	replicas := b.replicas()
	first := int(b.next.Add(1))
	for i := range replicas {
		r := replicas[(first+i)%len(replicas)]
		// The context ends, and so drops the connection, when the replica is killed or frozen.
		if active, ok := r.Active(); ok && r.webhook != 0 && r.ready(active) == nil {
			splice(active, client, r.webhook.address(), func(to, from *net.TCPConn) {
				// However the copy ends, the receiver has to learn that no more will come.
				_, _ = io.Copy(to, from)
				_ = to.CloseWrite()
			})
			return
		}
	}
	abort(client)
}
