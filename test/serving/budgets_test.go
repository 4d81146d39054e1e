package serving

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func budget(f *fixture.Fixture, cluster *lab.Cluster, spec string) {
	f.Helper()
	f.Apply(cluster, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, `+spec+`}}`)
}

// awaitAllowed takes the disruptionsAllowed of all budgets in a cluster, which is what autoscalers read.
func awaitAllowed(f *fixture.Fixture, cluster *lab.Cluster, want string) {
	f.Helper()
	awaitOutput(f, cluster, want, "get", "poddisruptionbudgets", "--output", "jsonpath={..disruptionsAllowed}")
}

// awaitCounted waits until the disruption controller can count delegates. It learns of their controller's
// kind up to 30 s after the lab has started, and looks at a budget again only when that changes.
func awaitCounted(f *fixture.Fixture, cluster *lab.Cluster) {
	f.Helper()
	counted := &policyv1.PodDisruptionBudget{ObjectMeta: f.Meta("web")}
	f.Await(cluster, counted, "is counted", func() error {
		if counted.Status.ObservedGeneration == counted.Generation && counted.Status.DisruptionsAllowed > 0 {
			return nil
		}
		f.Edit(cluster, counted, func() { counted.Annotations = map[string]string{"example.com/seen": counted.ResourceVersion} })
		return fmt.Errorf("its status is %+v", counted.Status)
	})
}

func evict(f *fixture.Fixture, cluster *lab.Cluster, pod *corev1.Pod, dryRun ...string) error {
	return fixture.Evict(f.Ctx, cluster, pod, dryRun...)
}

func wantRefused(f *fixture.Fixture, err error, parts ...string) {
	f.Helper()
	if !apierrors.IsTooManyRequests(err) {
		f.Fatalf("the eviction ended with %v, want 429", err)
	}
	f.Must(fixture.Contains(err.Error(), parts...))
}

func TestDrainsInTwoTargetsAtOnceTakeDownOneReplica(t *testing.T) {
	f := fixture.Parallel(t)
	nodes := map[*lab.Cluster]*corev1.Node{one: f.AddDevices(one, 3), two: f.AddDevices(two, 3)}
	budget(f, f.Source, "maxUnavailable: 1")
	events := f.Record()
	web := deploy(f, 6)
	f.AwaitRollout(web)
	awaitAllowed(f, one, "1")
	awaitAllowed(f, two, "1")
	f.Must(evict(f, one, &delegatesIn(f, one)[0], metav1.DryRunAll))

	var evictions sync.WaitGroup
	var refused atomic.Int32
	for target, node := range nodes {
		f.Kubectl("--context", target.Name, "cordon", node.Name)
	}
	for target := range nodes {
		for _, pod := range delegatesIn(f, target) {
			evictions.Go(func() {
				if err := evict(f, target, &pod); apierrors.IsTooManyRequests(err) {
					refused.Add(1)
				} else if client.IgnoreNotFound(err) != nil {
					t.Error(err)
				}
			})
		}
	}
	evictions.Wait()
	awaitAllowed(f, one, "0")
	awaitAllowed(f, two, "0")
	if left := len(delegatesIn(f, one)) + len(delegatesIn(f, two)); left != 5 || refused.Load() != 5 {
		t.Fatalf("%d replicas are left, and %d evictions were refused, want 5 and 5", left, refused.Load())
	}
	wantRefused(f, evict(f, two, &delegatesIn(f, two)[0]), "its source cluster, source, refuses", "The disruption budget web needs 5 healthy pods and has 5")

	t.Log("The drains go on as replacements become Ready, which they can in one target only")
	f.AddNode(two, f.DeviceShape(6))
	for target, node := range nodes {
		evictions.Go(func() {
			if out, err := f.Try("kubectl", "--context", target.Name, "drain", node.Name, "--timeout=3m"); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	evictions.Wait()
	awaitDelegates(f, 0, 6)
	if fewest := history.FewestRunning(events(), 6); fewest != 5 {
		t.Errorf("at one time %d replicas were left, want 5", fewest)
	}
}

func TestBudgetHoldsWhileOutriggerIsDown(t *testing.T) {
	f := fixture.Alone(t)
	f.AddDevices(one, 3)
	budget(f, f.Source, "maxUnavailable: 1")
	f.AwaitRollout(deploy(f, 3))
	unguarded := f.AwaitRunningIn(runWeb(f, "unguarded", one, fixture.Labelled("app", "other")), one)
	// Its name has the form of a delegate's.
	theirs := f.Pod("theirs-0123456789", fixture.NotElected, fixture.Labelled("app", "web"))
	f.Create(one, theirs)
	f.Await(one, theirs, "is Ready", func() error { return fixture.Want(fixture.Ready(theirs), "not yet") })
	awaitAllowed(f, one, "1")
	delegate := &slices.DeleteFunc(delegatesIn(f, one), func(pod corev1.Pod) bool { return pod.Name == unguarded.Name })[0]

	restart := f.Kill(one, lab.Agent)
	if err := evict(f, one, delegate); !apierrors.IsForbidden(err) || fixture.Contains(err.Error(), "outrigger-agent") != nil {
		t.Errorf("with no agent, the eviction ended with %v", err)
	}
	f.Must(evict(f, one, theirs))
	f.Must(evict(f, one, unguarded))
	restart()

	f.Kill(f.Source, lab.Proxy)
	wantRefused(f, evict(f, one, delegate), "has yet to answer", "lapses")
}

func TestTargetsOwnBudgetHoldsToo(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddDevices(one, 3)
	budget(f, f.Source, "maxUnavailable: 2")
	budget(f, one, "minAvailable: 3")
	f.AwaitRollout(deploy(f, 3))
	awaitOutput(f, one, "both both both", "get", "pods", "--output", `jsonpath={..labels.outrigger\.dev/budget}`)
	awaitAllowed(f, f.Source, "2")
	wantRefused(f, evict(f, one, &delegatesIn(f, one)[0]), "the disruption budget web of this cluster")

	t.Log("A pod under two budgets could not be evicted at all")
	budget(f, one, "maxUnavailable: 1")
	awaitCounted(f, one)
	awaitAllowed(f, one, "0 1")
	evicted := &delegatesIn(f, one)[0]
	f.Must(client.IgnoreNotFound(evict(f, one, evicted)))
	f.AwaitGone(one, evicted)

	budget(f, f.Source, "maxUnavailable: 0")
	awaitAllowed(f, f.Source, "0")
	awaitDelegates(f, 3, 0)
	awaitAllowed(f, one, "0 1")
	wantRefused(f, evict(f, one, &delegatesIn(f, one)[0]), "its source cluster, source, refuses")
	awaitAllowed(f, one, "0 1")
}

func TestBudgetCountsAPodInASelfTargetOnce(t *testing.T) {
	t.Parallel()
	for _, spec := range []string{"maxUnavailable: 1", "minAvailable: 2", "minAvailable: 60%"} {
		t.Run(spec, func(t *testing.T) {
			f := fixture.Parallel(t)
			self := &v1alpha1.Target{ObjectMeta: f.Meta("self"), Spec: v1alpha1.TargetSpec{Self: true}}
			f.CreateForNow(f.Source, self)
			node := f.AddNode(f.Source, f.DeviceShape(3))
			budget(f, f.Source, spec)
			f.AwaitRollout(deploy(f, 3, fixture.OnlyInNamed("self")))
			awaitCounted(f, f.Source)
			awaitOutput(f, f.Source, "6", "get", "poddisruptionbudgets", "--output", "jsonpath={..currentHealthy}")
			f.Kubectl("cordon", node.Name)
			delegates := delegatesIn(f, f.Source)
			f.Must(client.IgnoreNotFound(evict(f, f.Source, &delegates[0])))
			wantRefused(f, evict(f, f.Source, &delegates[1]))
			f.AwaitGone(f.Source, &delegates[0])
			wantRefused(f, evict(f, f.Source, &delegates[1]))
			f.Clear()
		})
	}
}

func TestBudgetThatGoesOrStaysHomeHoldsNothing(t *testing.T) {
	f := fixture.Parallel(t)
	budget(f, f.Source, "minAvailable: 2")
	for i, release := range [][]string{{"annotate", "poddisruptionbudget", "web", v1alpha1.FollowAnnotation + "=false"}, {"delete", "poddisruptionbudget", "web"}} {
		delegate := f.AwaitRunningIn(runWeb(f, fmt.Sprint("pod-", i), one), one)
		awaitAllowed(f, one, "0")
		wantRefused(f, evict(f, one, delegate))
		f.Kubectl(release...)
		awaitAllowed(f, one, "")
		f.Must(evict(f, one, delegate))
		f.AwaitGone(one, delegate)
		f.Must(client.IgnoreNotFound(f.Source.Client.Delete(f.Ctx, &policyv1.PodDisruptionBudget{ObjectMeta: f.Meta("web")})))
		budget(f, f.Source, "minAvailable: 2")
	}
}
