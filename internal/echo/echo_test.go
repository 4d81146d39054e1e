package echo

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	clock "k8s.io/utils/clock/testing"
)

func TestAwaited(t *testing.T) {
	before := metav1.ObjectMeta{UID: "a", ResourceVersion: "1"}
	for _, tc := range []struct {
		name, written string
		cached        metav1.ObjectMeta
		after         time.Duration
		want          bool
	}{
		{"the version that was written over is awaited", "2", before, 0, true},
		{"a newer one is not", "2", metav1.ObjectMeta{UID: "a", ResourceVersion: "3"}, 0, false},
		{"nor is another object", "2", metav1.ObjectMeta{UID: "b", ResourceVersion: "1"}, 0, false},
		{"a write that changed nothing has no echo", "1", before, 0, false},
		{"an echo that never comes is given up", "2", before, patience, false},
	} {
		now := clock.NewFakeClock(time.Unix(0, 0))
		tracker := Tracker{cache.NewExpiringWithClock(now)}
		tracker.Wrote(&before, tc.written)
		now.Step(tc.after)
		if got := tracker.Awaited(&tc.cached); got != tc.want {
			t.Errorf("%s: got %t", tc.name, got)
		}
	}
}
