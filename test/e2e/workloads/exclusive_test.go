package workloads

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/lab"
)

// exclusiveWorkload has two parts of two pods. Each part takes one value of a node label for itself.
type exclusiveWorkload struct {
	name, file, service string
	// annotation holds the node label's key, and partLabel a pod's part: 0 or 1.
	annotation, partLabel string
}

var exclusiveWorkloads = []exclusiveWorkload{
	{"JobSet", "jobset-exclusive.yaml", "sharded", "alpha.jobset.sigs.k8s.io/exclusive-topology", "jobset.sigs.k8s.io/job-index"},
	{"LeaderWorkerSet", "leaderworkerset-exclusive.yaml", "vllm", "leaderworkerset.sigs.k8s.io/exclusive-topology", "leaderworkerset.sigs.k8s.io/group-index"},
}

func (w exclusiveWorkload) part(index int) client.ListOption {
	return client.MatchingLabels{w.partLabel: fmt.Sprint(index)}
}

func TestExclusiveTopologyAmongClusters(t *testing.T) {
	for _, w := range exclusiveWorkloads {
		t.Run(w.name, func(t *testing.T) {
			s := newScene(t)
			// The preferred target could hold both parts.
			s.prefer(one)
			s.growTo(one, 4)
			s.growTo(two, 4)
			s.submit(w.file)

			homes := sets.New[string]()
			for index := range 2 {
				home, delegates := s.awaitWhole(2, w.part(index))
				s.wantServiceFirst(home, w.service, delegates)
				homes.Insert(home.Name)
			}
			if homes.Len() != 2 {
				t.Errorf("both parts run in %v, want each in a region of its own", sets.List(homes))
			}
		})
	}
}

func TestExclusiveTopologyWithinACluster(t *testing.T) {
	const rackLabel = "example.com/rack"
	for _, w := range exclusiveWorkloads {
		t.Run(w.name, func(t *testing.T) {
			s := newScene(t)
			// Neither rack is filled by a part, so only the topology keeps the other part out.
			for _, rack := range []string{"a", "b"} {
				shape := lab.GPU
				shape.Labels = map[string]string{rackLabel: rack}
				for range 3 {
					s.AddNode(two, shape)
				}
			}
			s.AwaitAllocatable(two, lab.ResourceGPU, 6)
			s.submit(w.file, func(object *unstructured.Unstructured) {
				object.SetAnnotations(map[string]string{w.annotation: rackLabel})
			})

			taken := sets.New[string]()
			for index := range 2 {
				racks := sets.New[string]()
				for _, pod := range s.awaitWholeIn(two, 2, w.part(index)) {
					node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}}
					s.Must(s.Reload(two, node))
					racks.Insert(node.Labels[rackLabel])
				}
				if racks.Len() != 1 || taken.HasAny(racks.UnsortedList()...) {
					t.Errorf("part %d runs in racks %v, want one that is not among %v", index, sets.List(racks), sets.List(taken))
				}
				taken = taken.Union(racks)
			}
		})
	}
}
