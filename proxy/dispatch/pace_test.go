package dispatch

import (
	"strconv"
	"testing"
	"time"
)

func at(milliseconds int64) time.Time { return time.UnixMilli(milliseconds) }

func TestStallsAt(t *testing.T) {
	answered := func(p *pace, took int64) { p.send("old", sentOffer{at: at(-took)}); p.answer("old", at(0)) }
	abandoned := func(p *pace, took int64) { p.send("old", sentOffer{at: at(-took)}); p.abandon("old", at(0)) }
	for _, tc := range []struct {
		name    string
		history func(*pace)
		want    int64
	}{
		{"a quick target gets a second", func(p *pace) { answered(p, 5) }, 1000},
		{"a slow one gets three times its usual answer", func(p *pace) { answered(p, 2000) }, 6000},
		{"queueing does not count as usual", func(p *pace) { answered(p, 5); answered(p, 2000) }, 1000},
		{"old answers are forgotten", func(p *pace) {
			answered(p, 5)
			for range paceSamples {
				answered(p, 2000)
			}
		}, 6000},
		{"a wait that ran out counts as slow", func(p *pace) { abandoned(p, 1000) }, 3000},
		{"one that was cut short does not", func(p *pace) { abandoned(p, 900) }, 1000},
		{"another offer's answer is progress", func(p *pace) { p.send("other", sentOffer{at: at(600)}); p.answer("other", at(700)) }, 1700},
		{"an answer that nobody waits for is not", func(p *pace) { p.answer("other", at(700)) }, 1000},
		{"a copy that has been made restarts it", func(p *pace) { p.progress("offer", at(700)) }, 1700},
		{"but not one for an offer that has ended", func(p *pace) { p.progress("other", at(700)) }, 1000},
		{"an offer behind a large one of its namespace gets that one's time", func(p *pace) { p.send("large", sentOffer{size: 512 << 10, at: at(0)}) }, 9000},
		{"but not another namespace's", func(p *pace) { p.send("large", sentOffer{namespace: "other", size: 512 << 10, at: at(0)}) }, 1000},
		{"sending again does not restart the clock", func(p *pace) { p.send("offer", sentOffer{at: at(700)}) }, 1000},
	} {
		var p pace
		p.send("offer", sentOffer{at: at(0)})
		tc.history(&p)
		if got, ok := p.stallsAt(); !ok || got.UnixMilli() != tc.want {
			t.Errorf("%s: it stalls at %d ms (%t), want %d", tc.name, got.UnixMilli(), ok, tc.want)
		}
	}
	if _, ok := new(pace).stallsAt(); ok {
		t.Error("a target with no offers stalls")
	}
}

func TestUnansweredOffersAreBounded(t *testing.T) {
	var p pace
	for i := range maxUnanswered {
		p.send(strconv.Itoa(i), sentOffer{at: at(0)})
	}
	if p.send("more", sentOffer{at: at(0)}) || !p.send("0", sentOffer{at: at(0)}) {
		t.Error("at the bound, only an offer that is already counted may be sent")
	}
	if !p.answer("0", at(1)) || !p.send("more", sentOffer{at: at(1)}) {
		t.Error("an answer did not make room")
	}
}

func TestOneNamespaceCannotFillTheWindow(t *testing.T) {
	var p pace
	sent := func(namespace string) (count int) {
		for p.send(namespace+"/"+strconv.Itoa(count), sentOffer{namespace: namespace}) {
			count++
		}
		return count
	}
	if first, second := sent("first"), sent("second"); first != maxUnanswered || second != reserve {
		t.Errorf("two namespaces have sent %d and %d offers, want %d and %d", first, second, maxUnanswered, reserve)
	}
	for i := range maxUnanswered {
		sent(strconv.Itoa(i))
	}
	if len(p.unanswered) != 2*maxUnanswered {
		t.Errorf("many namespaces have sent %d offers, want %d", len(p.unanswered), 2*maxUnanswered)
	}
}
