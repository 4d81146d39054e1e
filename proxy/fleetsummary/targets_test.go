package fleetsummary

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestTargetsOf(t *testing.T) {
	keptFor := func(team string) target {
		return describe(declared.Of(&v1alpha1.ClusterTarget{
			ObjectMeta: metav1.ObjectMeta{Name: "east"}, Spec: v1alpha1.TargetSpec{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}},
		}), nil)
	}
	ownedBy := func(namespace string) target {
		return describe(declared.Of(&v1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "lab"}}), nil)
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ours", Labels: map[string]string{"team": "us"}}}
	for _, tc := range []struct {
		name          string
		target        target
		inTier, inUse bool
		// want says of each target that is shown whether it is disallowed.
		want []bool
	}{
		{"one that it may use", keptFor("us"), true, false, []bool{false}},
		{"one that is kept for others", keptFor("them"), true, false, nil},
		{"one in no tier", keptFor("us"), false, false, nil},
		{"one in which its pods still run", keptFor("them"), true, true, []bool{true}},
		{"its own Target, in no tier", ownedBy("ours"), false, false, []bool{true}},
		{"another's Target, even if a pod's status names it", ownedBy("theirs"), true, true, nil},
	} {
		inUse := sets.New[string]()
		if tc.inUse {
			inUse.Insert(tc.target.Node)
		}
		var got []bool
		for _, shown := range targetsOf(namespace, []target{tc.target}, inUse, func(string, string) bool { return tc.inTier }) {
			got = append(got, shown.Disallowed)
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}
