package toggle

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnAnnotationIsOnUnlessItSaysNo(t *testing.T) {
	for value, want := range map[string]bool{"": true, "true": true, "gpu": true, "false": false, "False": false, " no\n": false, "0": false, "off": false} {
		object := &metav1.ObjectMeta{Annotations: map[string]string{"key": value}}
		if On(object, "key") != want || Off(object, "key") == want {
			t.Errorf("%q should mean %t", value, want)
		}
	}
	if absent := (&metav1.ObjectMeta{}); On(absent, "key") || Off(absent, "key") {
		t.Error("a missing annotation says something")
	}
}
