package accelerators

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func load(t *testing.T, more string) (Table, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "more.yaml")
	if err := os.WriteFile(path, []byte(more), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestEachPoolIsSelectedByItsOwnLabel(t *testing.T) {
	table, err := load(t, "\ufeff- {name: RTX4090, nodes: [{nvidia.com/gpu.product: '*RTX-4090'}]}\r\n- {name: h100, nodes: [{example.com/gpu: hopper}]}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for pool, want := range map[string]string{
		"nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3":                                              "H100 nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3",
		"nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3,node.kubernetes.io/instance-type=p5.48xlarge": "H100 node.kubernetes.io/instance-type=p5.48xlarge",
		"cloud.google.com/gke-accelerator=nvidia-h100-mega-80gb":                                    "H100 cloud.google.com/gke-accelerator=nvidia-h100-mega-80gb",
		"node.kubernetes.io/instance-type=standard_nc24ads_a100_v4":                                 "A100-80GB node.kubernetes.io/instance-type=standard_nc24ads_a100_v4",
		"karpenter.k8s.aws/instance-gpu-name=a100,karpenter.k8s.aws/instance-gpu-memory=40960":      "A100 karpenter.k8s.aws/instance-gpu-memory=40960,karpenter.k8s.aws/instance-gpu-name=a100",
		"amd.com/gpu.product-name=AMD_Instinct_MI300X_OAM":                                          "MI300X amd.com/gpu.product-name=AMD_Instinct_MI300X_OAM",
		"nvidia.com/gpu.product=NVIDIA-GeForce-RTX-4090":                                            "RTX4090 nvidia.com/gpu.product=NVIDIA-GeForce-RTX-4090",
		"example.com/gpu=hopper":                                  "H100 example.com/gpu=hopper",
		"nvidia.com/gpu.product=NVIDIA-A100-SXM4-40GB-MIG-1g.5gb": "",
		"node.kubernetes.io/instance-type=g5g.xlarge":             "",
	} {
		set, _ := labels.ConvertSelectorToLabelsMap(pool)
		var got string
		for _, found := range table.In([]labels.Set{set, set}) {
			got += fmt.Sprint(found.Model, " ", labels.Set(found.NodeSelector))
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", pool, got, want)
		}
	}
}

func TestResolve(t *testing.T) {
	table, _ := Load("")
	for annotation, want := range map[string]string{
		"":                           "[] <nil>",
		" h100 ,a100-40gb,, H100 ":   "[H100 A100] <nil>",
		"H100, H1000":                `unknown model "H1000", and the fleet has L4, T4`,
		strings.Repeat("H100,", 100): "the limit is 16",
	} {
		models, err := table.Resolve(annotation, func() []string { return []string{"T4", "L4", "T4"} })
		if got := fmt.Sprint(models, " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", annotation, got, want)
		}
	}
}

func TestBadRowsAreRefused(t *testing.T) {
	for _, more := range []string{`[{name: A}]`, `[{name: "A,B", nodes: [{a: b}]}]`, `[{name: A, nodes: [{}]}]`, `[{name: A, labels: {}}]`, `{}`} {
		if _, err := load(t, more); err == nil {
			t.Errorf("%s was taken", more)
		}
	}
}
