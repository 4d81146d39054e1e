package targets

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// maxRegexpSize bounds an expression with its repetitions written out. It is above all that the CRD
	// accepts, and is for one that was stored before the CRD had a bound.
	maxRegexpSize = 4096
	// maxVerdicts is above the labels of one summary.
	maxVerdicts = 1024
)

// exclusions holds each target's excludedLabelsRegexp, compiled, by virtual node. The zero value is ready.
type exclusions struct {
	byNode sync.Map
}

// exclusion is one expression. One that cannot be used has an error, and matches nothing.
// Only its target's reconciliation uses it, so it needs no lock.
type exclusion struct {
	pattern  string
	compiled *regexp.Regexp
	err      error
	// verdicts saves matching the same labels at each new summary.
	verdicts map[string]bool
}

func (e *exclusions) of(target declared.Target) *exclusion {
	pattern := target.Spec.ExcludedLabelsRegexp
	if known, ok := e.byNode.Load(target.Node()); ok && known.(*exclusion).pattern == pattern {
		return known.(*exclusion)
	}
	fresh := &exclusion{pattern: pattern, verdicts: map[string]bool{}}
	if pattern != "" {
		fresh.compiled, fresh.err = compileCheap(pattern)
	}
	e.byNode.Store(target.Node(), fresh)
	return fresh
}

func (e *exclusions) forget(node string) {
	e.byNode.Delete(node)
}

// MatchString reports whether a label, as key=value, is left out.
func (e *exclusion) MatchString(label string) bool {
	excluded, known := e.verdicts[label]
	if !known && e.compiled != nil {
		if len(e.verdicts) >= maxVerdicts {
			clear(e.verdicts)
		}
		excluded = e.compiled.MatchString(label)
		e.verdicts[label] = excluded
	}
	return excluded
}

// report says in a target's status whether the expression is ignored.
func (e *exclusion) report(target declared.Target) {
	if e.err == nil {
		meta.RemoveStatusCondition(&target.Status.Conditions, v1alpha1.ConditionRegexpIgnored)
		return
	}
	meta.SetStatusCondition(&target.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionRegexpIgnored, Status: metav1.ConditionTrue, ObservedGeneration: target.GetGeneration(), Reason: "Unusable",
		Message: "spec.excludedLabelsRegexp keeps no label off the virtual node: " + e.err.Error(),
	})
}

func compileCheap(pattern string) (*regexp.Regexp, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if size := writtenOut(parsed); size > maxRegexpSize {
		return nil, fmt.Errorf("with its repetitions written out it has %d parts, and the limit is %d: use * or + in place of a count", size, maxRegexpSize)
	}
	return regexp.Compile(pattern)
}

// writtenOut returns about how many instructions an expression compiles to. The parser has refused
// counts that multiply to more than 1,000.
func writtenOut(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += writtenOut(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}
