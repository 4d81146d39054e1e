package election

import (
	"strings"
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

var malformed = []struct{ name, key, value, cause string }{
	{"broken YAML", stated, "nodeSelector:\n  a: b: c", "line 2"},
	{"an unknown field", stated, "nodeSelectors: {}", `unknown field "nodeSelectors"`},
	{"the wrong case", admiraltyConstraints, "tolerations: [{Key: a}]", `unknown field "tolerations[0].Key"`},
	{"a number for a string", stated, "nodeSelector: {gpus: 8}", "nodeSelector"},
	{"a bare selector", stated, "region=eu", "not a set of fields"},
	{"a repeated key", stated, "nodeSelector: {}\nnodeSelector: {}", "already set"},
	{"a brace that closes too early", stated, `{"tolerations": []}, "nodeSelector": {"region": "eu"}}`, "document start"},
	{"too much", stated, strings.Repeat(" ", maxConstraintsBytes+1), "the limit is"},
	{"an unknown profile", v1alpha1.ProfileAnnotation, "spread", `use one of ["proxy" "packing"]`},
	{"a damaged record", RecordAnnotation, "{", "damaged"},
}

func TestMalformedAnnotationsAreRefusedWithTheCause(t *testing.T) {
	for _, tc := range malformed {
		err := Elect(podOf("", annotations{tc.key: tc.value}), profiles)
		if err == nil || !strings.Contains(err.Error(), tc.key) || !strings.Contains(err.Error(), tc.cause) {
			t.Errorf("%s: got the error %v, want one with %s and %q", tc.name, err, tc.key, tc.cause)
		}
	}
}

// Whatever is accepted is stable, and chooses only the cluster.
func FuzzClusterConstraints(f *testing.F) {
	for _, seed := range []string{"", everyKind, "affinity: {}", "\ufeff---\r\nnodeSelector: {a: b}\r\n", `{"tolerations":[{"operator":"Exists"},null]}`} {
		f.Add(seed)
	}
	for _, tc := range malformed {
		f.Add(tc.value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		pod := podOf("", annotations{stated: value})
		if Elect(pod, profiles) != nil {
			return
		}
		expect(t, "the second election", pod, elected(t, pod))
		expect(t, "delegate", podOf("", nil), restored(t, pod))
	})
}
