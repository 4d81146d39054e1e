package toggle

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnAnnotationIsOnUnlessItSaysNo(t *testing.T) {
	yes, no := []string{"", "true", "gpu"}, []string{"false", "False", " no\n", "0", "off"}
	for _, value := range slices.Concat(yes, no) {
		want := slices.Contains(yes, value)
		object := &metav1.ObjectMeta{Annotations: map[string]string{"key": value}}
		if On(object, "key") != want || Off(object, "key") == want {
			t.Errorf("%q should mean %t", value, want)
		}
	}
	if absent := (&metav1.ObjectMeta{}); On(absent, "key") || Off(absent, "key") {
		t.Error("a missing annotation says something")
	}
}
