package election

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestASelectorIsRestatedOnlyInItsOwnWords(t *testing.T) {
	old, written := labels.Set{"virtual": "true"}, labels.Set{"a": "1", "admitted": "1"}
	for edited, want := range map[string]bool{
		"a=1,admitted=1": true, "virtual=true,a=1,admitted=1": true, "virtual=true,a=1": true,
		"virtual=true,a=2": false, "virtual=true,a=1,queue=x": false, "a=1": false,
	} {
		selector, err := labels.ConvertSelectorToLabelsMap(edited)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, edited, want, restatesSelector(selector, old, written))
	}
}
