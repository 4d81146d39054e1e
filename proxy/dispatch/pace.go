package dispatch

import (
	"maps"
	"slices"
	"time"
)

const (
	// maxUnanswered bounds the offers that one target has yet to hold or refuse.
	maxUnanswered = 64
	// A target is stalled when it answers nothing for patienceFactor times its
	// usual answer, and at least minPatience.
	minPatience    = time.Second
	patienceFactor = 3
	// paceSamples is how many recent answers make up what is usual.
	paceSamples = 8
)

// pace follows how quickly a target answers offers. The zero value is ready.
type pace struct {
	unanswered map[string]time.Time
	lastAnswer time.Time
	recent     []time.Duration
}

// send notes an offer, and reports false if too many are unanswered.
func (p *pace) send(chaperon string, now time.Time) bool {
	if _, again := p.unanswered[chaperon]; again {
		return true
	}
	if len(p.unanswered) >= maxUnanswered {
		return false
	}
	if p.unanswered == nil {
		p.unanswered = map[string]time.Time{}
	}
	p.unanswered[chaperon] = now
	return true
}

// progress restarts the clock of an offer that is awaited: a target is not to blame
// for a pod that needs many copies.
func (p *pace) progress(chaperon string, now time.Time) bool {
	_, awaited := p.unanswered[chaperon]
	if awaited {
		p.unanswered[chaperon] = now
	}
	return awaited
}

// answer notes an answer, and reports whether it was waited for.
func (p *pace) answer(chaperon string, now time.Time) bool {
	sent, awaited := p.unanswered[chaperon]
	if awaited {
		delete(p.unanswered, chaperon)
		p.lastAnswer = now
		p.sample(now.Sub(sent))
	}
	return awaited
}

// abandon stops waiting. A wait that was given up counts as a slow answer, so
// that a target that is always slow comes to be given the time that it needs.
func (p *pace) abandon(chaperon string, now time.Time) {
	if sent, awaited := p.unanswered[chaperon]; awaited {
		delete(p.unanswered, chaperon)
		if waited := now.Sub(sent); waited >= p.patience() {
			p.sample(waited)
		}
	}
}

func (p *pace) sample(took time.Duration) {
	p.recent = append(p.recent[max(0, len(p.recent)-paceSamples+1):], took)
}

// patience goes by the quickest recent answer, which queueing does not inflate.
func (p *pace) patience() time.Duration {
	if len(p.recent) == 0 {
		return minPatience
	}
	return max(minPatience, patienceFactor*slices.Min(p.recent))
}

// stallsAt returns when the target counts as stalled, unless it answers first. A
// busy target that answers other offers is making progress.
func (p *pace) stallsAt() (time.Time, bool) {
	if len(p.unanswered) == 0 {
		return time.Time{}, false
	}
	since := slices.MinFunc(slices.Collect(maps.Values(p.unanswered)), time.Time.Compare)
	if p.lastAnswer.After(since) {
		since = p.lastAnswer
	}
	return since.Add(p.patience()), true
}
