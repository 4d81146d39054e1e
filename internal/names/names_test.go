package names

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Clusters hold these names. A change would orphan their nodes and pods.
func TestNamesNeverChange(t *testing.T) {
	long := strings.Repeat("a", 64)
	for _, tc := range []struct{ name, got, want string }{
		{"a ClusterTarget's node", VirtualNode("", "gpu"), "outrigger-gpu"},
		{"a long ClusterTarget's node", VirtualNode("", long), "outrigger-" + long[:42] + "-78b580f9d3"},
		{"a Target's node", VirtualNode("team", "gpu"), "outrigger-team-gpu-3fac27d7d6"},
		{"a chaperon", Chaperon("train", "uid", 7), "train-f34961d3c6"},
		{"the longest name that is kept", Short(long[:63]), long[:63]},
		{"the shortest name that is hashed", Short(long), long[:52] + "-ffe054fe7a"},
	} {
		if tc.got != tc.want {
			t.Errorf("%s is %q, want %q", tc.name, tc.got, tc.want)
		}
	}
}

func TestLookalikesGetDifferentNames(t *testing.T) {
	long := strings.Repeat("a", 252)
	all := []string{
		VirtualNode("a", "b-c"), VirtualNode("a-b", "c"), VirtualNode("", "a-b-c"),
		VirtualNode("", long+"x"), VirtualNode("", long+"y"),
		Chaperon(long, "uid", 1), Chaperon(long, "uid", 11), Chaperon(long, "uid1", 1),
	}
	slices.Sort(all)
	if len(slices.Compact(slices.Clone(all))) != len(all) {
		t.Errorf("some names collide: %q", all)
	}
}

func TestNamesAreValidAtAnyLength(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for length := 1; length <= validation.DNS1123SubdomainMaxLength; length++ {
		for range 10 {
			name := []byte(strings.Repeat("a", length))
			for i := 1 + random.IntN(2); i < length-1; i += 2 + random.IntN(2) {
				name[i] = "-.0"[random.IntN(3)]
			}
			given, namespace := string(name), strings.Repeat("n", 1+random.IntN(63))
			for _, got := range []string{Short(given), VirtualNode("", given), VirtualNode(namespace, given), Chaperon(given, "uid", 1)} {
				if problems := append(validation.IsDNS1123Subdomain(got), validation.IsValidLabelValue(got)...); len(problems) > 0 {
					t.Fatalf("%q, from %q: %v", got, given, problems)
				}
			}
		}
	}
}

func TestAWorkersChaperonEndsInItsIndex(t *testing.T) {
	for _, name := range []string{"serve-0-12", strings.Repeat("a", 60) + "-12"} {
		plain, pod := Chaperon(name, "uid", 1), &corev1.Pod{}
		if got := Numbered(plain, pod); got != plain {
			t.Errorf("another pod's is %s", got)
		}
		pod.Labels = map[string]string{WorkerIndexLabel: "12"}
		if got := Numbered(plain, pod); !strings.HasSuffix(got, plain[len(plain)-hashLength:]+"-12") || len(got) > maxLength {
			t.Errorf("got %s for %s", got, plain)
		}
	}
}
