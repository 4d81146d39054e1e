package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// plenty is a limit that no test reaches.
const plenty = 10

func TestOnePodBuysOneNodeInTheWholeFleet(t *testing.T) {
	f := fixture.New(t, shared)
	claims := map[*lab.Cluster]*history[nodeClaim]{}
	for _, cluster := range f.Clusters() {
		claims[cluster] = runKarpenter(f, cluster, plenty)
	}

	start := time.Now()
	pod := f.Submit("train", f.NeedsDevice())
	f.AwaitPhase(pod, corev1.PodRunning)
	t.Logf("from zero to Running: %s", time.Since(start))
	chosen, other := one, two
	if pod.Spec.NodeName == fixture.NodeOf(two) {
		chosen, other = two, one
	}
	delegate := f.Delegate(pod, chosen)
	claims[chosen].await("a NodeClaim names the delegate's node", func(claim nodeClaim) bool {
		return nodeOf(claim) == delegate.Spec.NodeName
	})

	start = time.Now()
	f.Delete(f.Source, pod)
	awaitZero(f, chosen)
	t.Logf("from the pod's deletion to zero: %s", time.Since(start))

	claims[chosen].wantEver(1)
	claims[other].wantEver(0)
	claims[f.Source].wantEver(0)
}

func TestNodePoolAtItsLimitSendsThePodOn(t *testing.T) {
	f := fixture.New(t, shared)
	limited, roomy := runKarpenter(f, one, 1), runKarpenter(f, two, plenty)
	// This takes the pool to its limit, and makes it the only one known, so that
	// the next pod tries it first.
	f.AwaitRunningIn(f.Submit("first", f.NeedsDevice(), fixture.OnlyIn(one)), one)
	f.AwaitAllocatable(one, f.Device, 1)
	chaperons := record[*v1alpha1.PodChaperon](f, one, &v1alpha1.PodChaperonList{}, client.InNamespace(f.Namespace))

	start := time.Now()
	pod := f.Submit("second", f.NeedsDevice())
	f.AwaitRunningIn(pod, two)
	t.Logf("past the full pool to Running: %s", time.Since(start))

	verdict := chaperons.await("the chaperon says that no node can come", func(c *v1alpha1.PodChaperon) bool {
		return c.Spec.Source.PodUID == pod.UID && c.Status.ScaleUp != nil && c.Status.ScaleUp.Outlook == v1alpha1.ScaleUpCannot
	}).Status.ScaleUp
	f.Must(fixture.Contains(verdict.Message, "exceed limits for nodepool"))
	limited.wantEver(1)
	roomy.wantEver(1)
}

func TestPodWithNowhereElseWaitsForTheLimit(t *testing.T) {
	f := fixture.New(t, shared)
	claims := runKarpenter(f, one, 0)

	pod := f.Submit("train", f.NeedsDevice(), fixture.OnlyIn(one))
	f.AwaitMessage(pod, one.Name, "exceed limits for nodepool")
	_, candidate := f.AwaitCandidate(pod)

	applyNodePool(f, one, 1)
	if delegate := f.AwaitRunningIn(pod, one); delegate.UID != candidate.UID {
		t.Errorf("the delegate has UID %s, but the candidate had %s", delegate.UID, candidate.UID)
	}
	claims.wantEver(1)
}
