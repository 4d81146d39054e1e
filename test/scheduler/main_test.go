// Package scheduler tests the second scheduler's plugins against the lab. The first target has all of
// them, and the second only the default scheduler. Quotas share out each resource by itself, so
// tests that keep to their own devices run side by side.
package scheduler

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const schedulerName = "scheduler-plugins-scheduler"

var one, two *lab.Cluster

var program = flag.String("outrigger", "", "a program to run in place of bin/outrigger")

func TestMain(m *testing.M) {
	flag.Parse()
	values, err := lab.ReadValues(fixture.Example("scheduler-plugins/values.yaml"))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	delete(values["scheduler"].(lab.Values), "extenders")
	delete(values["scheduler"].(lab.Values), "tlsSecret")
	fixture.Main(m, lab.Options{Targets: 2, SourceValues: lab.Values{"podGroupCRD": true}, TargetValues: values, Outrigger: *program}, func(l *lab.Lab) {
		one, two = l.Targets[0], l.Targets[1]
	})
}

// team is a namespace whose pods are created straight in the first target.
type team struct {
	*fixture.Fixture
	created int
}

func newTeam(f *fixture.Fixture) *team {
	f.Cleanup(func() {
		f.Must(one.Client.DeleteAllOf(f.Ctx, &corev1.Pod{}, client.InNamespace(f.Namespace), client.GracePeriodSeconds(0)))
	})
	return &team{Fixture: f}
}

// rival returns another namespace that uses the same devices.
func (t *team) rival() *team {
	f := fixture.New(t.TB, t.Lab)
	f.Device = t.Device
	return newTeam(f)
}

// withQuota returns once the scheduler has seen the quota.
func (t *team) withQuota(least, most int) *team {
	t.Helper()
	quota := t.quota()
	quota.Object["spec"] = map[string]any{"min": map[string]any{string(t.Device): int64(least)}, "max": map[string]any{string(t.Device): int64(most)}}
	t.CreateForNow(one, quota)
	t.Await(one, quota, "has a status", func() error { return fixture.Want(quota.Object["status"] != nil, "it has none") })
	return t
}

func (t *team) quota() *unstructured.Unstructured {
	quota := &unstructured.Unstructured{}
	quota.SetGroupVersionKind(elasticquota.Kind)
	quota.SetNamespace(t.Namespace)
	quota.SetName("gpus")
	return quota
}

func (t *team) awaitUsed(want string) {
	t.Helper()
	quota := t.quota()
	t.Await(one, quota, "shows what is used", func() error {
		used, _, _ := unstructured.NestedString(quota.Object, "status", "used", string(t.Device))
		return fixture.Want(used == want, "it shows %q, want %s", used, want)
	})
}

func secondScheduler(pod *corev1.Pod) { pod.Spec.SchedulerName = schedulerName }

// submit creates pods that each need a device, all at once.
func (t *team) submit(count int, options ...fixture.PodOption) []*corev1.Pod {
	t.Helper()
	pods, errs := make([]*corev1.Pod, count), make([]error, count)
	var creating sync.WaitGroup
	for i := range pods {
		t.created++
		pods[i] = t.Pod(fmt.Sprint("pod-", t.created), append([]fixture.PodOption{fixture.NotElected, secondScheduler, t.NeedsDevice()}, options...)...)
		creating.Go(func() { errs[i] = one.Client.Create(t.Ctx, pods[i]) })
	}
	creating.Wait()
	t.Must(errors.Join(errs...))
	return pods
}

func (t *team) submitGang(name string, size int, options ...fixture.PodOption) []*corev1.Pod {
	t.Helper()
	return t.submitElasticGang(name, size, size, options...)
}

func (t *team) submitElasticGang(name string, minMember, size int, options ...fixture.PodOption) []*corev1.Pod {
	t.Helper()
	group := podgroup.Ref{API: podgroup.Plugins, Namespace: t.Namespace, Name: name}.New()
	group.Object["spec"] = map[string]any{"minMember": int64(minMember)}
	t.Create(one, group.Unstructured)
	return t.submit(size, append(options, fixture.Labelled(podgroup.Label, name))...)
}

func (t *team) priority(value int32) fixture.PodOption {
	t.Helper()
	return t.priorityWith(value, corev1.PreemptLowerPriority)
}

func (t *team) priorityWith(value int32, policy corev1.PreemptionPolicy) fixture.PodOption {
	t.Helper()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(t.Namespace, "-", value)}, Value: value, PreemptionPolicy: &policy}
	t.CreateForNow(one, class)
	option := func(pod *corev1.Pod) { pod.Spec.PriorityClassName = class.Name }
	t.Eventually("the class is known", func() error { return one.Client.Create(t.Ctx, t.Pod("probe", option), client.DryRunAll) })
	return option
}

// tally counts a namespace's pods in the first target.
type tally struct {
	running, unschedulable, nominated, held, other int
}

func reasonOf(pod *corev1.Pod) string {
	if condition := podstatus.Condition(&pod.Status, corev1.PodScheduled); condition != nil {
		return condition.Reason
	}
	return ""
}

func (t *team) await(want tally) {
	t.Helper()
	t.Eventually("the pods of "+t.Namespace+" have settled", func() error {
		var got tally
		for _, pod := range t.Pods(one) {
			switch reason := reasonOf(&pod); {
			case pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning:
				got.running++
			case pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "":
				got.nominated++
			case reason == corev1.PodReasonUnschedulable:
				got.unschedulable++
			case reason == elasticquota.PodReasonQuotaExceeded:
				got.held++
			default:
				got.other++
			}
		}
		return fixture.Want(got == want, "they are %+v, want %+v", got, want)
	})
}

// ever returns a function that counts the pods for which a condition has held at any time since.
func (t *team) ever(condition func(*corev1.Pod) bool) func() int {
	t.Helper()
	changes, err := one.Client.Watch(t.Ctx, &corev1.PodList{}, client.InNamespace(t.Namespace))
	t.Must(err)
	t.Cleanup(changes.Stop)
	met := map[string]bool{}
	return func() int {
		t.Helper()
		// A last pod shows when the watch has caught up.
		last := t.Pod("last", fixture.NotElected, func(pod *corev1.Pod) { pod.Spec.SchedulerName = "none" })
		t.Create(one, last)
		t.Delete(one, last)
		for change := range changes.ResultChan() {
			pod := change.Object.(*corev1.Pod)
			if pod.UID == last.UID && change.Type == watch.Deleted {
				return len(met)
			} else if pod.Name != last.Name && condition(pod) {
				met[pod.Name] = true
			}
		}
		t.Fatal("the watch ended")
		return 0
	}
}

func (t *team) expect(what string, count func() int, want int) {
	t.Helper()
	if got := count(); got != want {
		t.Errorf("%d pods of %s were %s, want %d", got, t.Namespace, what, want)
	}
}

func isBound(pod *corev1.Pod) bool         { return pod.Spec.NodeName != "" }
func isEvicted(pod *corev1.Pod) bool       { return podstatus.IsTrue(&pod.Status, corev1.DisruptionTarget) }
func isUnschedulable(pod *corev1.Pod) bool { return reasonOf(pod) == corev1.PodReasonUnschedulable }

// lingers keeps a victim on its node until it is deleted with no grace.
func lingers(pod *corev1.Pod) {
	fixture.Annotated(lab.StopAfterAnnotation, "10m")(pod)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
}

func (t *team) endVictims() {
	t.Helper()
	for _, pod := range t.Pods(one) {
		if pod.DeletionTimestamp != nil {
			t.Delete(one, &pod, client.GracePeriodSeconds(0))
		}
	}
}
