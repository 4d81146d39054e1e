package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const (
	// Faults are far shorter than the 300 s for which a pod tolerates a silent target, so none
	// is a reason for a pod to fail.
	minDuration, maxDuration = time.Second, 6 * time.Second

	// A few writes go wrong on every connection at all times, and many during a fault.
	usualChance, faultChance = 0.01, 0.4
	usualDelay, faultDelay   = 3 * time.Second, 10 * time.Second
)

// fault is one planned disturbance.
type fault struct {
	kind string
	// withPod is the index of the pod at whose arrival it starts.
	withPod  int
	duration time.Duration
	disturbance
}

type disturbance struct {
	// subject is what it acts on. Faults overlap, but those with one subject take turns.
	subject string
	begin   func(context.Context) (undo, error)
}

type undo func(context.Context) error

// faultKind chooses what to disturb.
type faultKind struct {
	name   string
	choose func(*lab.Lab, *rand.Rand) disturbance
}

var faultKinds = []faultKind{
	{"kill an API server", onComponent(anyCluster, lab.APIServer, kill)},
	{"freeze an API server", onComponent(anyCluster, lab.APIServer, freeze)},
	{"kill a scheduler", onComponent(anyTarget, lab.Scheduler, kill)},
	{"freeze a scheduler", onComponent(anyTarget, lab.Scheduler, freeze)},

	{"kill all proxies", onComponent(source, lab.Proxy, kill)},
	{"freeze all proxies", onComponent(source, lab.Proxy, freeze)},
	{"kill the leading proxy", onComponent(source, lab.Proxy, killLeader)},
	{"freeze the leading proxy past its lease", onComponent(source, lab.Proxy, depose)},
	{"kill all agents of a target", onComponent(anyTarget, lab.Agent, kill)},
	{"freeze all agents of a target", onComponent(anyTarget, lab.Agent, freeze)},
	{"kill a leading agent", onComponent(anyTarget, lab.Agent, killLeader)},
	{"freeze a leading agent past its lease", onComponent(anyTarget, lab.Agent, depose)},

	{"cut a link", onLink(func(link *lab.Link) { link.Cut() })},
	{"slow a link", onLink(func(link *lab.Link) { link.Delay(500 * time.Millisecond) })},

	{"delay writes, proxy to source", onGateway(proxyToSource, delayWrites)},
	{"delay writes, proxy to target", onGateway(proxyToTarget, delayWrites)},
	{"delay writes, agent to target", onGateway(agentToTarget, delayWrites)},
	{"lose replies, proxy to source", onGateway(proxyToSource, loseReplies)},
	{"lose replies, proxy to target", onGateway(proxyToTarget, loseReplies)},
	{"lose replies, agent to target", onGateway(agentToTarget, loseReplies)},
	{"lag watches, proxy to source", onGateway(proxyToSource, lagWatches)},
	{"lag watches, proxy to target", onGateway(proxyToTarget, lagWatches)},
	{"lag watches, agent to target", onGateway(agentToTarget, lagWatches)},
}

// planFaults deals the kinds like cards, so that even a short run has them all. Faults are tied to
// arrivals, not to the clock, so a slow machine meets as many for each pod as a fast one.
func planFaults(l *lab.Lab, random *rand.Rand, count, pods int) []fault {
	faults := make([]fault, count)
	var deck []int
	for i := range faults {
		if len(deck) == 0 {
			deck = random.Perm(len(faultKinds))
		}
		kind := faultKinds[deck[0]]
		deck = deck[1:]
		faults[i] = fault{
			kind:        kind.name,
			withPod:     (i*pods + random.IntN(pods)) / count,
			duration:    between(random, minDuration, maxDuration),
			disturbance: kind.choose(l, random),
		}
	}
	return faults
}

type clusterChoice func(*lab.Lab, *rand.Rand) *lab.Cluster

func source(l *lab.Lab, _ *rand.Rand) *lab.Cluster          { return l.Source }
func anyTarget(l *lab.Lab, random *rand.Rand) *lab.Cluster  { return oneOf(random, l.Targets...) }
func anyCluster(l *lab.Lab, random *rand.Rand) *lab.Cluster { return oneOf(random, l.Clusters()...) }

func onComponent(where clusterChoice, component string, begin func(context.Context, *lab.Cluster, string) (undo, error)) func(*lab.Lab, *rand.Rand) disturbance {
	return func(l *lab.Lab, random *rand.Rand) disturbance {
		cluster := where(l, random)
		return disturbance{cluster.Name + "/" + component, func(ctx context.Context) (undo, error) { return begin(ctx, cluster, component) }}
	}
}

func kill(_ context.Context, cluster *lab.Cluster, component string) (undo, error) {
	return func(ctx context.Context) error { return cluster.Start(ctx, component) }, cluster.Kill(component)
}

// freeze insists, because a replica that has lost its lease is down until the lab restarts it.
func freeze(ctx context.Context, cluster *lab.Cluster, component string) (undo, error) {
	thaw := func(ctx context.Context) error {
		return insist(ctx, func() error { return cluster.Thaw(component) })
	}
	return thaw, insist(ctx, func() error { return cluster.Freeze(component) })
}

func killLeader(ctx context.Context, cluster *lab.Cluster, component string) (undo, error) {
	leader, err := awaitLeader(ctx, cluster, component, "")
	if err != nil {
		return nil, err
	}
	return kill(ctx, cluster, leader)
}

// depose freezes the leader until another has taken over. Once thawed, it goes on from where it
// was, beside the new leader, until it finds that it cannot renew its lease.
func depose(ctx context.Context, cluster *lab.Cluster, component string) (undo, error) {
	leader, err := awaitLeader(ctx, cluster, component, "")
	if err != nil {
		return nil, err
	}
	thaw, err := freeze(ctx, cluster, leader)
	if err == nil {
		_, err = awaitLeader(ctx, cluster, component, leader)
	}
	return thaw, err
}

func awaitLeader(ctx context.Context, cluster *lab.Cluster, component, except string) (leader string, err error) {
	err = insist(ctx, func() error {
		if leader, err = cluster.Leader(ctx, component); err != nil {
			return err
		}
		return fixture.Want(leader != except, "%s still leads", leader)
	})
	return leader, err
}

func onLink(disturb func(*lab.Link)) func(*lab.Lab, *rand.Rand) disturbance {
	return func(l *lab.Lab, random *rand.Rand) disturbance {
		target := anyTarget(l, random)
		return setting(target.Name+"/link", func() { disturb(target.Link) }, target.Link.Heal)
	}
}

// route is one of Outrigger's three kinds of connection.
type route func(*lab.Lab, *rand.Rand) (name string, gateway *lab.Gateway)

func proxyToSource(l *lab.Lab, _ *rand.Rand) (string, *lab.Gateway) {
	return "proxy to " + l.Source.Name, l.Source.Gateways.Proxy
}

func proxyToTarget(l *lab.Lab, random *rand.Rand) (string, *lab.Gateway) {
	target := anyTarget(l, random)
	return "proxy to " + target.Name, target.Gateways.Link
}

func agentToTarget(l *lab.Lab, random *rand.Rand) (string, *lab.Gateway) {
	target := anyTarget(l, random)
	return "agent to " + target.Name, target.Gateways.Agent
}

func onGateway(where route, disturb func(*lab.Gateway, *rand.Rand) disturbance) func(*lab.Lab, *rand.Rand) disturbance {
	return func(l *lab.Lab, random *rand.Rand) disturbance {
		name, gateway := where(l, random)
		d := disturb(gateway, random)
		d.subject = fmt.Sprintf("%s of %s", d.subject, name)
		return d
	}
}

func delayWrites(g *lab.Gateway, _ *rand.Rand) disturbance {
	return setting("writes", func() { g.DelayWrites(faultChance, faultDelay) }, func() { g.DelayWrites(usualChance, usualDelay) })
}

func loseReplies(g *lab.Gateway, _ *rand.Rand) disturbance {
	return setting("replies", func() { g.LoseReplies(faultChance) }, func() { g.LoseReplies(usualChance) })
}

func lagWatches(g *lab.Gateway, random *rand.Rand) disturbance {
	lag := between(random, 200*time.Millisecond, 4*time.Second)
	return setting("watches", func() { g.LagWatches(lag) }, func() { g.LagWatches(0) })
}

// setting is a disturbance that cannot fail to begin or end.
func setting(subject string, set, reset func()) disturbance {
	return disturbance{subject, func(context.Context) (undo, error) {
		set()
		return func(context.Context) error { reset(); return nil }, nil
	}}
}

// disturbAllWrites sets the chance with which a write goes wrong outside any fault.
func disturbAllWrites(l *lab.Lab, chance float64) {
	for _, cluster := range l.Clusters() {
		for _, gateway := range cluster.Gateways.All() {
			gateway.DelayWrites(chance, usualDelay)
			gateway.LoseReplies(chance)
		}
	}
}

func countWrites(l *lab.Lab) (sum lab.WriteCounts) {
	for _, cluster := range l.Clusters() {
		for _, gateway := range cluster.Gateways.All() {
			counts := gateway.Writes()
			sum.Total += counts.Total
			sum.Late += counts.Late
			sum.Unanswered += counts.Unanswered
			sum.Outstanding += counts.Outstanding
		}
	}
	return sum
}
