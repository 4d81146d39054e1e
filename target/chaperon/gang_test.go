package chaperon

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestSharingAPodGroup(t *testing.T) {
	group := func(source string, owner types.UID, minMember int) podgroup.Group {
		copied, err := groupCopy(&v1alpha1.PodChaperon{
			ObjectMeta: metav1.ObjectMeta{UID: owner, Labels: map[string]string{v1alpha1.SourceIDLabel: source}},
			Spec: v1alpha1.PodChaperonSpec{Gang: &v1alpha1.Gang{
				APIGroup: string(podgroup.Plugins), Spec: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"minMember": %d}`, minMember)},
			}},
		})
		if err != nil {
			t.Fatal(err)
		}
		if source == "" {
			copied.SetLabels(nil)
		}
		return copied
	}
	for _, tc := range []struct {
		name     string
		existing podgroup.Group
		want     string
	}{
		{"another member's copy", group("ours", "other", 2), "[{add /metadata/ownerReferences/- "},
		{"its own, from before the gang was resized", group("ours", "own", 3), "[{add /spec/minMember 2}] <nil>"},
		{"its own", group("ours", "own", 2), "[] <nil>"},
		{"the cluster's own", group("", "other", 2), "[] <nil>"},
		{"one of another size", group("", "other", 3), "for 3 pods and not 2"},
		{"another source's", group("theirs", "other", 2), "another source"},
	} {
		if got := fmt.Sprint(sharing(tc.existing, group("ours", "own", 2))); !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
