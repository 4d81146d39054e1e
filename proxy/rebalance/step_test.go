package rebalance

import (
	"testing"
	"time"

	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
)

func TestNextStep(t *testing.T) {
	const unbound = -1
	for _, row := range []struct {
		name string
		standing
		want step
	}{
		{"it waits for a node", standing{heldFor: unbound, wanted: true, clear: true, awaits: reason.ScaleUp, age: 10 * time.Minute}, keep},
		{"but not for ever", standing{heldFor: unbound, wanted: true, awaits: reason.ScaleUp, age: longestWait + 1}, giveUp},
		{"nor for one that will not come", standing{heldFor: unbound, wanted: true, awaits: reason.Exhausted}, giveUp},
		{"nor long behind other pods", standing{heldFor: unbound, wanted: true, awaits: reason.InLine, age: longestInLine + 1}, giveUp},
		{"its pod has ended before it had room", standing{heldFor: unbound, leaving: true, heirWaits: true}, giveUp},
		{"it has room", standing{wanted: true, clear: true}, evict},
		{"another pod is on the move", standing{wanted: true}, keep},
		{"and stays so", standing{wanted: true, heldFor: longestHold + 1}, giveUp},
		{"the move would no longer gain anything", standing{clear: true}, giveUp},
		{"the replacement is yet to come", standing{leaving: true, goneFor: time.Minute}, keep},
		{"it never does", standing{leaving: true, goneFor: heirPatience}, giveUp},
		{"it has come", standing{leaving: true, heirWaits: true, heldFor: longestHold + 1}, handOver},
	} {
		if got := row.next(); got != row.want {
			t.Errorf("%s: got step %d, want %d", row.name, got, row.want)
		}
	}
}

func TestARestDoublesAndASuccessEndsIt(t *testing.T) {
	m, now := newMemory(), time.Now()
	if m.retryLater("owner", now); m.rests("owner", now) {
		t.Error("a placeholder that found no room counts as a disturbance")
	}
	for _, want := range []int{1, 2, 4, 8, 16, 24, 24} {
		m.rest("owner", now)
		if m.retryLater("owner", now); m.pauses["owner"].until.Sub(now) != time.Duration(want)*time.Hour || !m.rests("owner", now) {
			t.Errorf("it rests for %s, want %d hours", m.pauses["owner"].until.Sub(now), want)
		}
	}
	m.underWay = &move{Record: &placeholder.Record{Owner: "owner"}, since: now}
	if m.end(true, now); m.rests("owner", now) {
		t.Error("it still rests")
	}
}
