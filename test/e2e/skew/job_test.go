package skew

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestGPUJobGrowsATargetOfEachRelease(t *testing.T) {
	growEachTarget(t, shared)
}

func TestOldSourcesRunTheGPUJob(t *testing.T) {
	for _, source := range []*lab.Cluster{v130, v134} {
		t.Run("from "+releaseOf(t, source), func(t *testing.T) {
			growEachTarget(t, fleetOf(t, source))
		})
	}
}

// fleetOf makes one of the targets a source of the other two, and returns the lab as seen from there.
func fleetOf(t *testing.T, source *lab.Cluster) *lab.Lab {
	t.Helper()
	fleet := &lab.Lab{Source: source, Dir: shared.Dir, Kubeconfig: shared.Kubeconfig}
	fleet.Targets = slices.DeleteFunc(slices.Clone(shared.Targets), func(c *lab.Cluster) bool { return c == source })
	if err := source.MakeSource(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, target := range fleet.Targets {
		if err := source.Join(t.Context(), target); err != nil {
			t.Fatal(err)
		}
	}
	return fleet
}

// growEachTarget runs the Job once for each target. Only that one's pool may grow, which the
// source is not told.
func growEachTarget(t *testing.T, fleet *lab.Lab) {
	for _, target := range fleet.Targets {
		t.Run("to "+releaseOf(t, target), func(t *testing.T) {
			f := fixture.New(t, fleet)
			pool := f.DeviceShape(1)
			pool.Taints = nil // the example tolerates none
			for _, cluster := range f.Targets {
				if cluster == target {
					f.Autoscale(lab.Pool{Shape: pool, Max: 2}, cluster)
				} else {
					f.Autoscale(lab.Pool{Shape: pool, Max: 0}, cluster)
				}
			}

			start := time.Now()
			f.AwaitJob(submitExample(f), batchv1.JobComplete)
			t.Logf("from zero to Complete: %s", time.Since(start))

			pods, nodes := f.Pods(f.Source), f.NodesOf(pool)
			if len(pods) != 1 || len(nodes) != 1 {
				t.Fatalf("the Job has %d pods and the targets added %v, want one of each", len(pods), nodes)
			}
			if pods[0].Spec.NodeName != fixture.NodeOf(target) {
				t.Errorf("the pod is bound to %s, want %s", pods[0].Spec.NodeName, fixture.NodeOf(target))
			}
			if node := f.Delegate(&pods[0], target).Spec.NodeName; node != nodes[0] {
				t.Errorf("the delegate ran on %s, want %s", node, nodes[0])
			}
		})
	}
}

// submitExample applies examples/gpu-job.yaml with the fixture's namespace and device, so that no
// target remembers the pool from an earlier run.
func submitExample(f *fixture.Fixture) *batchv1.Job {
	f.Helper()
	root, err := lab.Root()
	f.Must(err)
	example, err := os.ReadFile(filepath.Join(root, "examples", "gpu-job.yaml"))
	f.Must(err)
	adapt := strings.NewReplacer(": demo", ": "+f.Namespace, string(lab.ResourceGPU), string(f.Device))
	objects, err := lab.DecodeManifests([]byte(adapt.Replace(string(example))))
	f.Must(err)
	f.Must(f.Source.Apply(f.Ctx, f.Namespace, objects...))
	return &batchv1.Job{ObjectMeta: f.Meta("train")}
}
