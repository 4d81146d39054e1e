package workloads

import (
	"testing"

	"outrigger.dev/outrigger/test/lab"
)

// Each workload has three pods, and each pod needs a GPU node to itself.
func TestRunsWhole(t *testing.T) {
	const size = 3
	for _, tc := range []struct {
		name    string
		files   []string
		service string
	}{
		{"JobSet", []string{"jobset.yaml"}, "pytorch"},
		{"LeaderWorkerSet", []string{"leaderworkerset.yaml"}, "vllm"},
		{"LeaderReady", []string{"leaderworkerset-leaderready.yaml"}, "vllm"},
		{"RayCluster", []string{"raycluster.yaml"}, "ray-head-svc"},
		{"KueueJob", []string{"kueue-queue.yaml", "kueue-job.yaml"}, "ddp"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScene(t)
			// Pods that were placed one by one would fill the preferred target, and spill into the other.
			s.prefer(one)
			s.growTo(one, size-1)
			s.growTo(two, size)
			for _, file := range tc.files {
				s.submit(file)
			}
			delegates := s.awaitWholeIn(two, size)
			s.wantServiceFirst(two, tc.service, delegates)
			if bought := s.gpuNodes(one); bought > 0 {
				t.Errorf("%s, which cannot hold all the pods, has bought %d nodes", one.Name, bought)
			}

			t.Log("A node is lost, and its cluster replaces it")
			s.loseNode(two, delegates[size-1])
			delegates = s.awaitWholeIn(two, size)

			t.Log("A node is lost, and only the other cluster can grow")
			s.setLimit(one, size)
			two.Autoscaler.SetStock(lab.OutOfStock)
			s.loseNode(two, delegates[size-1])
			s.wantServiceFirst(one, tc.service, s.awaitWholeIn(one, size))
		})
	}
}
