// Package simulation drives the real decision functions of the source and the
// agent through random interleavings, against API servers in memory.
//
// One seed is one run, and always the same run:
//
//	go test ./test/simulation -run Protocol -seeds 100000
//	go test ./test/simulation -run Protocol -seed 42 -v
package simulation

import (
	"flag"
	"slices"
	"strings"
	"testing"
)

var (
	seeds = flag.Uint64("seeds", 2000, "how many runs to make")
	only  = flag.Uint64("seed", 0, "make only this run, and print its trace")
)

// replay makes a run again, for its trace. Keeping one for every run would take
// most of the time.
func replay(seed uint64, flaw flaw) (string, *violation) {
	var trace strings.Builder
	violation := newWorld(seed, flaw, &trace).run()
	return trace.String(), violation
}

func TestProtocolKeepsItsPromises(t *testing.T) {
	t.Parallel()
	if *only != 0 {
		trace, violation := replay(*only, noFlaw)
		t.Logf("\n%s", trace)
		if violation != nil {
			t.Fatal(violation)
		}
		return
	}

	var requests, writes int
	reached := map[path]uint64{}
	for seed := uint64(1); seed <= *seeds; seed++ {
		w := newWorld(seed, noFlaw, nil)
		if violation := w.run(); violation != nil {
			trace, _ := replay(seed, noFlaw)
			t.Fatalf("\n%s\n-seed %d %s", trace, seed, violation)
		}
		requests, writes = requests+w.network.sent, writes+w.writes()
		for path := range w.reached {
			reached[path]++
		}
	}

	t.Logf("%d runs, %d requests, %d stored changes", *seeds, requests, writes)
	for _, path := range []path{boundAfterMove, lateClaim, lostPod, lostDelegate, refusedPod, refusedRelease, podMadeAgain, successor} {
		t.Logf("%6d runs in which %s", reached[path], path)
		if reached[path]*100 < *seeds {
			t.Errorf("in fewer than 1%% of the runs %s", path)
		}
	}
}

func TestFlawsAreCaught(t *testing.T) {
	t.Parallel()
	twice := []rule{boundOnce, oneCandidate}
	for _, tt := range []struct {
		flaw flaw
		// breaks lists the harm that the flaw is known for. Any other does not count.
		breaks []rule
	}{
		{noGate, twice},
		{ungateAnyUID, twice},
		{claimAnyVersion, []rule{boundOnce, oneCandidate, endsOnce}},
		{lostIsDeclined, twice},
		{vanishedIsDeclined, twice},
		{withdrawAnyVersion, []rule{neverFailed}},
		{sourceTrustsCache, []rule{neverFailed}},
		{agentTrustsCache, []rule{neverFailed}},
	} {
		t.Run(string(tt.flaw), func(t *testing.T) {
			for seed := uint64(1); seed <= *seeds; seed++ {
				found := newWorld(seed, tt.flaw, nil).run()
				if found == nil || !slices.Contains(tt.breaks, found.rule) {
					continue
				}
				t.Logf("seed %d %s", seed, found)
				if _, again := replay(seed, tt.flaw); again == nil || *again != *found {
					t.Errorf("the same seed made another run, which %v", again)
				}
				return
			}
			t.Errorf("none of %d runs broke any of %q", *seeds, tt.breaks)
		})
	}
}
