package fleetsummary

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
)

func waiter(namespace, line string, created int) Waiter {
	return Waiter{line, placement.Rank{Created: time.Unix(int64(created), 0), Pod: cache.NewObjectName(namespace, fmt.Sprint("pod-", created))}}
}

func TestOthersAheadAgreesWithACount(t *testing.T) {
	for _, pods := range []int{2, 10, 300, 4000} {
		random := rand.New(rand.NewPCG(uint64(pods), 0))
		var waiters []Waiter
		for i := range pods {
			w := waiter(fmt.Sprint("team-", random.IntN(3)), fmt.Sprint("line-", random.IntN(2)), i)
			w.Rank.Priority, w.Rank.Created = random.Int32N(2), time.Unix(random.Int64N(int64(pods)), 0)
			waiters = append(waiters, w)
		}
		lines, bounded := Lines(waiters), 0
		for _, w := range waiters {
			want := 0
			for _, other := range waiters {
				if other.Line == w.Line && other.Rank.Pod.Namespace != w.Rank.Pod.Namespace && other.Rank.Compare(w.Rank) < 0 {
					want++
				}
			}
			got, exact, own := 0, true, lines[w.Rank.Pod.Namespace]
			if i := slices.IndexFunc(own, func(l v1alpha1.LineSummary) bool { return l.Line == w.Line }); i >= 0 {
				got, exact = OthersAhead(&own[i], w.Rank)
			}
			if got < want || exact && got != want {
				t.Fatalf("of %d pods, %v has %d ahead, and is told %d (exact: %t)", pods, w, want, got, exact)
			}
			if !exact {
				bounded++
			}
		}
		if (bounded > 0) != (pods == 4000) {
			t.Errorf("of %d pods, %d are given only a bound", pods, bounded)
		}
	}
}

func TestLinesAreSmallAndSteady(t *testing.T) {
	waiters := []Waiter{waiter("a", "gpu", 1), waiter("b", "gpu", 2), waiter("a", "gpu", 3), waiter("a", "cpu", 4)}
	before := Lines(waiters)["a"]
	if len(before) != 1 {
		t.Errorf("only one line is shared, and it has %+v", before)
	}
	if diff := cmp.Diff(before, Lines(append(waiters, waiter("a", "gpu", 5)))["a"]); diff != "" {
		t.Errorf("its own new pod has changed a namespace's summary:\n%s", diff)
	}

	waiters = nil
	for i := range maxLines + 100 {
		waiters = append(waiters, waiter("a", fmt.Sprint(i), 2*i), waiter("b", fmt.Sprint(i), 2*i+1))
	}
	lines, marks := Lines(waiters)["a"], 0
	for _, line := range lines {
		marks += len(line.Marks)
	}
	if len(lines) != maxLines || marks != maxMarks {
		t.Errorf("it has %d lines and %d marks", len(lines), marks)
	}
}
