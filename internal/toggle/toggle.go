// Package toggle reads the annotations that switch something on by being there.
package toggle

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Noes are the values that switch it off, in any letter case. The chart's webhook has the same list.
var Noes = []string{"false", "f", "no", "n", "off", "0", "disabled", "never"}

// On reports whether an object has the annotation, with any value that does not mean no.
func On(object metav1.Object, annotation string) bool {
	_, present := object.GetAnnotations()[annotation]
	return present && !Off(object, annotation)
}

// Off reports whether an object has the annotation, with a value that means no.
func Off(object metav1.Object, annotation string) bool {
	return IsNo(object.GetAnnotations()[annotation])
}

// IsNo reports whether a value means no.
func IsNo(value string) bool {
	return slices.Contains(Noes, strings.ToLower(strings.TrimSpace(value)))
}
