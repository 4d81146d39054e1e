package operator

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default Go collects when the heap has doubled. That is all the time for a small heap,
// and doubles the memory of a large one.
const (
	minGCPercent = 40
	maxGCPercent = 800
)

// PaceCollector lets the heap grow by two fifths between collections, and by so many bytes at least.
// GOGC, if it is set, decides instead.
func PaceCollector(headroom uint64) {
	if os.Getenv("GOGC") == "" {
		pace(headroom)
	}
}

func pace(headroom uint64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*headroom/max(live[0].Value.Uint64(), 1), minGCPercent), maxGCPercent)))
	// This is garbage at once, so the next collection calls pace again.
	runtime.AddCleanup(new(*byte), pace, headroom)
}
