package fleet

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/apiclient"
	"outrigger.dev/outrigger/proxy/metrics"
)

const (
	// A watch outlives revoked credentials and does not notice a dead link, so
	// each target is asked for something small at this interval.
	probeInterval = 5 * time.Second
	// eagerProbeInterval applies while the agent is thought stalled or down.
	eagerProbeInterval = 500 * time.Millisecond
	probeTimeout       = 8 * time.Second
	recentProbes       = 3
	// takeoverAllowance is the time that a standby agent gets to take the lease.
	takeoverAllowance = 10 * time.Second
	// clockSkewAllowance is used only to judge a lease at first sight.
	clockSkewAllowance = time.Minute
)

func (s *Session) keepProbing(ctx context.Context, pulse *pulse) error {
	for {
		interval := probeInterval
		if state := s.fleet.stateOf(s.target); state.Stalled || state.AgentDown {
			interval = eagerProbeInterval
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.target.probeNow:
		case <-time.After(interval):
		}
		began := time.Now()
		if err := s.probe(ctx, pulse); err != nil && !s.clients.throttledSince(began) {
			return err
		}
	}
}

// probe checks the link, the credentials and the agent with one request.
func (s *Session) probe(ctx context.Context, pulse *pulse) error {
	ctx, cancel := context.WithTimeout(apiclient.ExpectSmall(ctx), probeTimeout)
	defer cancel()
	before := s.fleet.stateOf(s.target)

	down, alive, began := false, true, time.Now()
	if ref := before.Summary.AgentLease; ref == nil {
		if _, err := s.Client().Summary(ctx); err != nil {
			return err
		}
	} else {
		lease, err := s.clients.leases.Leases(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			lease = &coordinationv1.Lease{}
		} else if err != nil {
			return err
		}
		down, alive = pulse.observe(&lease.Spec, before.Stalled, time.Now())
	}
	took := time.Since(began)
	metrics.RoundTrip.WithLabelValues(s.Node).Set(took.Seconds())
	pulse.recent = append(pulse.recent[max(0, len(pulse.recent)-recentProbes+1):], took)
	s.update(func(state State) State {
		state.AgentDown, state.RoundTrip = down, coarse(state.RoundTrip, slices.Min(pulse.recent))
		if before.Stalled && alive {
			state.Stalled = false
		}
		return state
	})
	return nil
}

// coarse keeps the round trip that is shown until it is far out, as each change is a write.
func coarse(shown, measured time.Duration) time.Duration {
	const noise = 10 * time.Millisecond
	if shown == 0 || measured > 2*shown+noise || shown > 2*measured+noise {
		return max(measured.Round(time.Millisecond), time.Millisecond)
	}
	return shown
}

// pulse follows the agent's lease by our own clock.
type pulse struct {
	renewTime time.Time
	changedAt time.Time
	// stalled is whether the target was stalled at the previous observation.
	stalled bool
	// recent are the times that the last probes took.
	recent []time.Duration
}

// observe reports whether the agent is down, and whether it has renewed its
// lease since a stall began. A renewal first seen after the stall may date from
// before it, so it takes two observations to tell.
func (p *pulse) observe(lease *coordinationv1.LeaseSpec, stalled bool, now time.Time) (down, aliveSinceStall bool) {
	renewTime := ptr.Deref(lease.RenewTime, metav1.MicroTime{}).Time
	renewed := !renewTime.IsZero() && !renewTime.Equal(p.renewTime)
	switch plausible := renewTime.Add(clockSkewAllowance); {
	case p.changedAt.IsZero() && plausible.Before(now):
		p.changedAt = plausible
	case p.changedAt.IsZero(), renewed:
		p.changedAt = now
	}
	aliveSinceStall = p.stalled && renewed
	p.renewTime, p.stalled = renewTime, stalled

	duration := time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0)) * time.Second
	return now.Sub(p.changedAt) > duration+takeoverAllowance, aliveSinceStall
}
