package placement

import (
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

func TestShortage(t *testing.T) {
	atLimit := cannot
	atLimit.ScaleUp = &v1alpha1.ScaleUpVerdict{Outlook: v1alpha1.ScaleUpCannot, AtLimit: true, Message: "at its limit"}
	was := func(shortage reason.Shortage, inA reason.Reason) fact {
		return func(s *situation) {
			s.Explained = &reason.Explanation{Shortage: shortage}
			s.Explained.Add(reason.Place{Target: "a"}, inA)
		}
	}
	ordered := reason.Reason{Code: reason.Unschedulable, Ordered: true}
	for _, row := range []struct {
		name  string
		given given
		want  reason.Shortage
	}{
		{"a node is coming", given{a(pool()), onlyA, claimed("a", scaling)}, ""},
		{"a pool cannot grow", given{a(pool()), onlyA, claimed("a", cannot)}, reason.OutOfStock},
		{"another target is left to try", given{a(pool()), claimed("a", cannot)}, ""},
		{"that one is down", given{a(pool()), b(down), claimed("a", cannot)}, reason.OutOfStock},
		{"or is full for good", given{a(pool()), b(pool(0), fixed), claimed("a", cannot)}, reason.OutOfStock},
		{"asking again does not end it", given{a(pool()), onlyA, claimed("a", scaling), was(reason.OutOfStock, ordered)}, reason.OutOfStock},
		{"a pool is at its limit", given{a(pool(0)), onlyA, claimed("a", atLimit), was(reason.OutOfStock, ordered)}, reason.Full},
		{"and the other target has no such pool", given{a(pool(0)), outOfStock("b", 0), claimed("a", atLimit), was("", ordered)}, reason.Full},
		{"no autoscaler speaks", given{a(pool(0)), onlyA, claimed("a", full), after(timeout)}, reason.Full},
		{"of a pool that is declared", given{a(declares(8)), onlyA, claimed("a", full), after(timeout)}, reason.OutOfStock},
		{"no pool is known", given{onlyA, claimed("a", cannot)}, reason.NoSuchNode},
		{"but a node was ordered", given{onlyA, claimed("a", cannot), was("", ordered)}, reason.OutOfStock},
		{"the pod's selector matches no pool", given{a(pool()), onlyA, spec("nodeSelector: {model: typo}"), claimed("a", cannot)}, reason.NoSuchNode},
		{"it is kept from room", given{a(pool(8)), onlyA, claimed("a", cannot)}, reason.NoSuchNode},
	} {
		s := row.given.situation()
		s.History.MovingSince = start.Add(-QuietPeriod)
		if got := s.decide().Explanation; got == nil || got.Shortage != row.want {
			t.Errorf("%s: got %+v, want %q", row.name, got, row.want)
		}
	}
}
