package fleetsummary

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
)

// These keep one summary well within what an API server stores.
const maxLines, maxMarks = 2000, 500

// Waiter is a pod in a line.
type Waiter struct {
	Line string
	Rank placement.Rank
}

// Lines returns what each namespace may know of the lines that it shares with others. It sorts the waiters.
func Lines(waiters []Waiter) map[string][]v1alpha1.LineSummary {
	type key struct{ namespace, line string }
	// tally counts some pods of one line: all of them, and those before the one at hand.
	type tally struct{ total, seen int32 }
	all, own := map[string]tally{}, map[key]tally{}
	for _, w := range waiters {
		k := key{w.Rank.Pod.Namespace, w.Line}
		all[w.Line], own[k] = tally{total: all[w.Line].total + 1}, tally{total: own[k].total + 1}
	}
	slices.SortFunc(waiters, func(a, b Waiter) int { return a.Rank.Compare(b.Rank) })

	lines, index, marks := map[string][]v1alpha1.LineSummary{}, map[key]int{}, map[string]int{}
	for _, w := range waiters {
		k := key{w.Rank.Pod.Namespace, w.Line}
		line, ours := all[w.Line], own[k]
		all[w.Line], own[k] = tally{line.total, line.seen + 1}, tally{ours.total, ours.seen + 1}
		others, ahead := line.total-ours.total, line.seen-ours.seen
		if ours.seen == 0 && others > 0 && len(lines[k.namespace]) < maxLines {
			index[k] = len(lines[k.namespace])
			lines[k.namespace] = append(lines[k.namespace], v1alpha1.LineSummary{Line: w.Line, Others: others})
		}
		// The pods at the end of a line need no mark, so a backlog that grows there changes nothing.
		if i, shared := index[k]; shared && ahead < others {
			marks[k.namespace] += mark(&lines[k.namespace][i], w.Rank, ahead, marks[k.namespace] < maxMarks)
		}
	}
	return lines
}

// mark enters a pod that comes after all that have been. It returns the number of marks that it has added.
func mark(line *v1alpha1.LineSummary, rank placement.Rank, ahead int32, mayAdd bool) int {
	m := v1alpha1.LineMark{Pod: rank.Pod.Name, Priority: rank.Priority, Created: metav1.NewTime(rank.Created), OthersAhead: ahead}
	switch last := len(line.Marks) - 1; {
	case last >= 0 && line.Marks[last].OthersAhead == ahead:
		line.Marks[last] = m
	case mayAdd:
		line.Marks = append(line.Marks, m)
		return 1
	default:
		line.Truncated = true
	}
	return 0
}

// OthersAhead returns how many pods of other namespaces are before one of the summary's own. Unless that is exact, it is the most that can be.
func OthersAhead(line *v1alpha1.LineSummary, rank placement.Rank) (ahead int, exact bool) {
	i, _ := slices.BinarySearchFunc(line.Marks, rank, func(m v1alpha1.LineMark, rank placement.Rank) int {
		return placement.Rank{Priority: m.Priority, Created: m.Created.Time, Pod: cache.NewObjectName(rank.Pod.Namespace, m.Pod)}.Compare(rank)
	})
	if i == len(line.Marks) {
		return int(line.Others), !line.Truncated
	}
	return int(line.Marks[i].OthersAhead), true
}
