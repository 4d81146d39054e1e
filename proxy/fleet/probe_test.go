package fleet

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPulse(t *testing.T) {
	const missing = -1
	// Times are in seconds. The lease lasts for 15, and a standby gets 10 more.
	type look struct {
		at, renewed          int64
		stalled, down, alive bool
	}
	for name, looks := range map[string][]look{
		"an agent is down when no standby takes over": {{at: 0}, {at: 25}, {at: 26, down: true}, {at: 30, renewed: 29}},
		"a slow clock in the target does no harm":     {{at: 50}, {at: 70, renewed: 20}, {at: 90, renewed: 40}},
		"nor does a fast one hide a dead agent":       {{at: 0, renewed: 999}, {at: 26, renewed: 999, down: true}},
		"an old lease is down at first sight":         {{at: 600, down: true}},
		"so is a missing one":                         {{renewed: missing, down: true}},
		"only a renewal within a stall ends it":       {{at: 0}, {at: 2, renewed: 1, stalled: true}, {at: 3, renewed: 1, stalled: true}, {at: 4, renewed: 4, stalled: true, alive: true}},
		"deleting the lease is no sign of life":       {{at: 0}, {at: 30, stalled: true, down: true}, {at: 31, renewed: missing, stalled: true, down: true}},
	} {
		var p pulse
		for _, l := range looks {
			lease := &coordinationv1.LeaseSpec{}
			if l.renewed != missing {
				lease.RenewTime, lease.LeaseDurationSeconds = &metav1.MicroTime{Time: time.Unix(l.renewed, 0)}, new(int32(15))
			}
			if down, alive := p.observe(lease, l.stalled, time.Unix(l.at, 0)); down != l.down || alive != l.alive {
				t.Errorf("%s: got down=%t and alive=%t, want %+v", name, down, alive, l)
			}
		}
	}
}
