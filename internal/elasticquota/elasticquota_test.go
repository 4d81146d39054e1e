package elasticquota

import (
	"math"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestFromReadsAnyQuantity(t *testing.T) {
	for name, c := range map[string]struct {
		resource corev1.ResourceName
		value    any
		want     int64
		faulty   bool
	}{
		"a string":             {"memory", "2Ki", 2048, false},
		"an integer":           {"nvidia.com/gpu", int64(8), 8, false},
		"a fraction":           {"cpu", 1.5, 1500, false},
		"too much memory":      {"memory", "9e99", math.MaxInt64, false},
		"too much CPU":         {"cpu", "1E", math.MaxInt64 / 1000 * 1000, false},
		"a word":               {"cpu", "many", 0, true},
		"negative":             {"cpu", "-1", 0, true},
		"a broken exponent":    {"cpu", "1e1.5", 0, true},
		"an endless exponent":  {"cpu", "1e2000000000", 0, true},
		"an endless fraction":  {"cpu", "1e-2000000000", 0, true},
		"a megabyte of digits": {"cpu", strings.Repeat("9", 1<<20), 0, true},
		"a list":               {"cpu", []any{"1"}, 0, true},
		"null":                 {"cpu", nil, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			quota, err := From(&unstructured.Unstructured{Object: map[string]any{
				"metadata": map[string]any{"namespace": "team", "name": "share"},
				"spec":     map[string]any{"min": map[string]any{"pods": "3"}, "max": map[string]any{string(c.resource): c.value}},
			}})
			if (err != nil) != c.faulty || c.faulty && !strings.Contains(err.Error(), `team/share: spec.max["cpu"]`) {
				t.Errorf("error %v, want one: %v", err, c.faulty)
			}
			quantity, listed := quota.Spec.Max[c.resource]
			got := quantity.Value()
			if c.resource == corev1.ResourceCPU {
				got = quantity.MilliValue()
			}
			if !listed || got != c.want || quota.Spec.Min.Pods().Value() != 3 {
				t.Errorf("got %+v, want a max of %d and a min of 3 pods", quota.Spec, c.want)
			}
		})
	}
}

func TestFromIgnoresWhatIsNoList(t *testing.T) {
	quota, err := From(&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"min": "5"}, "status": "fine"}})
	if err == nil || !strings.Contains(err.Error(), "spec.min is ignored") || !strings.Contains(err.Error(), "status.used is ignored") || quota.Spec.Min != nil {
		t.Errorf("got %+v, %v", quota, err)
	}
}
