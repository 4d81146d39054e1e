package dispatch

import (
	"slices"
	"time"
)

const (
	// maxUnanswered bounds the offers that one target has yet to hold or refuse.
	maxUnanswered = 64
	// reserve is how many a namespace may have even so, up to twice that bound in all.
	reserve = 4
	// bytesPerSecond gives a large offer more time. It is encoded, sent, stored and decoded several times before its answer.
	bytesPerSecond = 64 << 10
	// A target is stalled when it answers nothing for patienceFactor times its
	// usual answer, and at least minPatience.
	minPatience    = time.Second
	patienceFactor = 3
	// paceSamples is how many recent answers make up what is usual.
	paceSamples = 8
)

// pace follows how quickly a target answers offers. The zero value is ready.
type pace struct {
	unanswered map[string]sentOffer
	lastAnswer time.Time
	recent     []time.Duration
}

// sentOffer is one that is unanswered.
type sentOffer struct {
	namespace string
	// size is that of its pod, in bytes.
	size int
	// at is when it was sent, or last made progress.
	at time.Time
}

func (p *pace) unansweredIn(namespace string) (count int) {
	for _, offer := range p.unanswered {
		if offer.namespace == namespace {
			count++
		}
	}
	return count
}

// send notes an offer, and reports false if too many are unanswered.
func (p *pace) send(chaperon string, offer sentOffer) bool {
	if _, again := p.unanswered[chaperon]; again {
		return true
	}
	if all := len(p.unanswered); all >= 2*maxUnanswered || all >= maxUnanswered && p.unansweredIn(offer.namespace) >= reserve {
		return false
	}
	if p.unanswered == nil {
		p.unanswered = map[string]sentOffer{}
	}
	p.unanswered[chaperon] = offer
	return true
}

// progress restarts the clock of an offer that is awaited: a target is not to blame
// for a pod that needs many copies.
func (p *pace) progress(chaperon string, now time.Time) bool {
	offer, awaited := p.unanswered[chaperon]
	if awaited {
		offer.at = now
		p.unanswered[chaperon] = offer
	}
	return awaited
}

// answer notes an answer, and reports whether it was waited for.
func (p *pace) answer(chaperon string, now time.Time) bool {
	sent, awaited := p.unanswered[chaperon]
	if awaited {
		delete(p.unanswered, chaperon)
		p.lastAnswer = now
		p.sample(now.Sub(sent.at))
	}
	return awaited
}

// abandon stops waiting. A wait that was given up counts as a slow answer, so
// that a target that is always slow comes to be given the time that it needs.
func (p *pace) abandon(chaperon string, now time.Time) {
	if sent, awaited := p.unanswered[chaperon]; awaited {
		delete(p.unanswered, chaperon)
		if waited := now.Sub(sent.at); waited >= p.patience() {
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
	// In the agent, an offer may be behind a large one of its own namespace, but of no other.
	largest := map[string]int{}
	for _, offer := range p.unanswered {
		largest[offer.namespace] = max(largest[offer.namespace], offer.size)
	}
	var first time.Time
	for _, offer := range p.unanswered {
		since := offer.at
		if p.lastAnswer.After(since) {
			since = p.lastAnswer
		}
		if due := since.Add(time.Duration(largest[offer.namespace]/bytesPerSecond) * time.Second); first.IsZero() || due.Before(first) {
			first = due
		}
	}
	return first.Add(p.patience()), true
}
