package targets

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestStoredExpressions(t *testing.T) {
	var all exclusions
	target := declared.Of(&v1alpha1.ClusterTarget{})
	for _, tc := range []struct {
		name, pattern, ignored string
		excludes               bool
	}{
		{name: "none"},
		{name: "a usual one", pattern: `^example\.com/ip=`, excludes: true},
		{name: "a costly one", pattern: "(?:" + strings.Repeat(".?", 500) + "){1000}", ignored: "the limit is 4096"},
		{name: "a cheap one that the CRD would refuse now", pattern: `=(\d+\.){3}\d+$`, excludes: true},
		{name: "nested counts", pattern: "((" + strings.Repeat(".?", 50) + "){30}){30}", ignored: "the limit is 4096"},
		{name: "the costliest that the CRD accepts", pattern: strings.Repeat(".{0,99}", 8) + strings.Repeat(".?", 484), excludes: true},
	} {
		target.Spec.ExcludedLabelsRegexp = tc.pattern
		exclusion := all.of(target)
		if all.of(target) != exclusion {
			t.Errorf("%s: it was compiled again", tc.name)
		}
		if got := exclusion.MatchString("example.com/ip=10.0.0.1"); got != tc.excludes {
			t.Errorf("%s: it excludes the label: %t", tc.name, got)
		}
		exclusion.report(target)
		condition := meta.FindStatusCondition(target.Status.Conditions, v1alpha1.ConditionRegexpIgnored)
		if (condition != nil) != (tc.ignored != "") || condition != nil && !strings.Contains(condition.Message, tc.ignored) {
			t.Errorf("%s: got the condition %+v, want %q", tc.name, condition, tc.ignored)
		}
	}
}
