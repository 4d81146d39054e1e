package follow

import (
	"testing"
	"time"
)

func TestWhenALookIsNotRepeated(t *testing.T) {
	for _, tc := range []struct {
		name, watched  string
		age            time.Duration
		offering, want bool
	}{
		{"the watch shows what was found", "1", time.Hour, false, true},
		{"an offer does not wait for the watch", "", 0, true, true},
		{"unless that has had its time", "", watchLag, true, false},
		{"or shows another version", "2", 0, true, false},
		{"a pass looks again, as the object may be gone", "", 0, false, false},
	} {
		r := record{lookedAt: time.Unix(0, 0)}
		if got := r.agrees("1", tc.watched, use{offering: tc.offering}, r.lookedAt.Add(tc.age)); got != tc.want {
			t.Errorf("%s: got %t", tc.name, got)
		}
	}
}
