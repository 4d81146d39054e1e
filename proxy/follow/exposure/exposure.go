// Package exposure decides what a Service or an Ingress becomes in a target, so that none is
// more exposed than its owner asked for, or leads to anything but its source's delegates.
package exposure

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Terms are what a copy depends on, besides its original.
type Terms struct {
	// SourceID is the label's value on the delegates.
	SourceID string
	// Forbidden is set if the Target allows no publishing.
	Forbidden bool
	// Cloud is the target's, or "" until its agent has said.
	Cloud string
	// Bound is set if a delegate that the object leads to is bound there.
	Bound bool
	// Backends are the Services there that are this source's copies.
	Backends sets.Set[string]
}

// Plan is what to copy.
type Plan struct {
	// Object is the original as the target should have it, or nil for no copy.
	Object *unstructured.Unstructured
	// ExcludedKeys are the labels and annotations that it must not have.
	ExcludedKeys []string
	// Internal are the annotations that it must have, such as those that keep it internal. No exclusion may remove them.
	Internal labels.Set
	// Published is set if it can be reached from outside, and Early if it will be once a delegate is bound.
	Published, Early bool
	// Replace is set if an update of the existing copy would not have the effect.
	Replace bool
	// Withheld is why it is not published although its owner asked, or "".
	Withheld string
}

const forbidden = "the Target forbids that, with follow.allowPublishing"

// Asked reports whether an object's owner wants its copies published.
func Asked(original metav1.Object) bool {
	return toggle.On(original, v1alpha1.PublishAnnotation)
}

func specField(object *unstructured.Unstructured, field string) string {
	value, _, _ := unstructured.NestedString(object.Object, "spec", field)
	return value
}
