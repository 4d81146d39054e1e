package lab

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// WriteCounts says what a Gateway has done to writes, which are all requests but GET.
type WriteCounts struct {
	// Late writes were delayed or held, and Unanswered ones were sent on but had their reply dropped.
	Total, Late, Unanswered int
	// Outstanding are the late writes that have yet to land.
	Outstanding int
}

// faults decides what goes wrong in a Gateway. The settings are independent of each other.
type faults struct {
	mu     sync.Mutex
	random *rand.Rand
	counts WriteCounts

	lateChance, lossChance float64
	maxDelay, lag          time.Duration
	throttling             bool
	holds                  map[*hold]struct{}
}

type hold struct {
	matches  func(*http.Request) bool
	released chan struct{}
}

// fate is what happens to one write. The zero value lets it through.
type fate struct {
	// due, if not nil, is closed when the write may go on.
	due <-chan struct{}
	// hangUp fails the call before the write has landed, and loseReply after.
	hangUp, loseReply bool
}

func (f *faults) seed(seed, stream uint64) {
	f.random = rand.New(rand.NewPCG(seed, stream))
}

// DelayWrites gives each write a chance, from 0 to 1, to land up to maxDelay late, even if its
// caller is dead by then. Half of those callers get an error at once, so that their next writes
// overtake the late one.
func (f *faults) DelayWrites(chance float64, maxDelay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lateChance, f.maxDelay = chance, maxDelay
}

// LoseReplies gives each write a chance, from 0 to 1, to be applied while its caller gets an error.
func (f *faults) LoseReplies(chance float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lossChance = chance
}

// LagWatches delivers watch events so much later, in order. Other reads stay current.
func (f *faults) LagWatches(lag time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lag = lag
}

// Throttle answers each new request with 429 and Retry-After, or ends that. Open watches go on.
func (f *faults) Throttle(on bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.throttling = on
}

func (f *faults) throttles() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.throttling
}

// HoldWrites keeps back the writes that match until release is called. They land then, in any
// order, even if their callers have given up or died. Matches must not call the Gateway.
func (f *faults) HoldWrites(matches func(*http.Request) bool) (release func()) {
	h := &hold{matches: matches, released: make(chan struct{})}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.holds == nil {
		f.holds = map[*hold]struct{}{}
	}
	f.holds[h] = struct{}{}
	return sync.OnceFunc(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.holds, h)
		close(h.released)
	})
}

// Writes returns the counts so far.
func (f *faults) Writes() WriteCounts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

func (f *faults) watchLag() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lag
}

// admit settles a write's fate, and counts it.
func (f *faults) admit(request *http.Request) fate {
	f.mu.Lock()
	defer f.mu.Unlock()
	fate := f.drawLocked(request)
	f.counts.Total++
	if fate.due != nil {
		f.counts.Late++
		f.counts.Outstanding++
	}
	if fate.loseReply {
		f.counts.Unanswered++
	}
	return fate
}

func (f *faults) drawLocked(request *http.Request) fate {
	for h := range f.holds {
		if h.matches(request) {
			return fate{due: h.released}
		}
	}
	if f.random.Float64() < f.lateChance {
		due := make(chan struct{})
		time.AfterFunc(time.Duration(f.random.Float64()*float64(f.maxDelay)), func() { close(due) })
		return fate{due: due, hangUp: f.random.IntN(2) == 0}
	}
	return fate{loseReply: f.random.Float64() < f.lossChance}
}

func (f *faults) landed(fate fate) {
	if fate.due != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.counts.Outstanding--
	}
}
