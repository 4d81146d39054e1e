package follow

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/injection"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// JudgeStandIn says why an object that the target has, and that is not our copy, may not stand
// in for the original, or returns nil. The original may be nil.
func JudgeStandIn(ref copies.Ref, original, theirs *unstructured.Unstructured, excludedKeys []string) *copies.Refusal {
	k := kinds[ref.Kind]
	if copies.Is(theirs) {
		// A copy's owner chose it for that source's pods, and the target for none.
		switch {
		case original == nil:
			return copies.Refuse("%s is missing in the source, and the one there is another source's", ref)
		case !k.alike(original, theirs), ref.Kind == copies.ServiceAccounts && !sameIdentity(original, theirs, excludedKeys):
			return copies.Refuse("it has another source's %s, which differs from this one's: rename one of them", ref)
		default:
			return nil
		}
	}
	if original == nil || k.alike(original, theirs) || toggle.On(original, v1alpha1.PerClusterAnnotation) {
		return nil
	}
	return copies.Refuse("it has its own %s, which differs from the source's: rename one of them, or annotate the source's %s=true to use that cluster's",
		ref, v1alpha1.PerClusterAnnotation)
}

// sameIdentity compares two accounts by their annotations, which choose a cloud's identity.
func sameIdentity(original, copied *unstructured.Unstructured, excludedKeys []string) bool {
	ours := kinds[copies.ServiceAccounts].copyOf(original, nil, copies.Marks{}, excludedKeys)
	return maps.Equal(copies.CopiedAnnotations(ours), copies.CopiedAnnotations(copied))
}

// soleUser returns the injection without which a pod would not need an object, such as a mesh's
// root certificate, or "".
func soleUser(pod *corev1.Pod, ref copies.Ref, injected []v1alpha1.Injection) string {
	for _, row := range injected {
		if !slices.Contains(copies.ReferredToBy(injection.Without(pod, row)), ref) {
			return row.Name
		}
	}
	return ""
}
