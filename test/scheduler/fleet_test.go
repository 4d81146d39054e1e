package scheduler

import (
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func (t *team) awaitShare() {
	t.Helper()
	summary := &v1alpha1.ClusterSummary{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterSummaryName}}
	t.Await(one, summary, "shows a share", func() error {
		return fixture.Contains(fmt.Sprint(summary.Status.Shares), names.ShareKey(summary.Status.ClusterID, t.Namespace))
	})
}

func TestPodPastItsMaxGoesToTheNextTarget(t *testing.T) {
	f := newTeam(fixture.Alone(t)).withQuota(1, 1)
	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) { target.Spec.SchedulerName = schedulerName })
	f.AddDevices(one, 4)
	f.AwaitRunningIn(f.Submit("within", f.NeedsDevice()), one)

	asked := f.ever(isUnschedulable)
	f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 1}, two)
	f.AwaitRunningIn(f.Submit("past", f.NeedsDevice()), two)
	f.AwaitMessage(f.Submit("pinned", f.NeedsDevice(), fixture.OnlyIn(one)), "ElasticQuota "+f.Namespace+"/gpus would pass its max", "used 1, max 1")
	f.expect("Unschedulable", asked, 0)
}

func TestShareCountsAsRoom(t *testing.T) {
	borrower := newTeam(fixture.Alone(t)).withQuota(0, 2)
	owner := borrower.rival().withQuota(2, 2)
	owner.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Spec.SchedulerName, target.Spec.ScaleUp.Enabled = schedulerName, new(false)
	})
	borrower.AddDevices(one, 2)
	borrower.submit(2)
	borrower.await(tally{running: 2})
	owner.awaitShare()

	t.Log("Free room comes first")
	owner.AddDevices(two, 1)
	owner.AwaitRunningIn(owner.Submit("first", owner.NeedsDevice()), two)

	t.Log("A share comes before a new node")
	owner.Autoscale(lab.Pool{Shape: owner.DeviceShape(1), Max: 5}, two)
	owner.AwaitRunningIn(owner.Submit("second", owner.NeedsDevice()), one)
	borrower.await(tally{running: 1})
}

func example(name string) string { return fixture.Example("scheduler-plugins/" + name) }

// withExtender gives the first target all of the example's values, until the test ends.
func withExtender(f *fixture.Fixture, allows func(*corev1.Pod, string) bool) {
	f.Helper()
	values, err := lab.ReadValues(example("values.yaml"))
	f.Must(err)
	values["scheduler"].(lab.Values)["extenders"].([]any)[0].(lab.Values)["urlPrefix"] = f.ServeExtender(one, allows).URL
	f.Cleanup(func() { f.Must(one.Reinstall(f.Ctx, nil)); f.AwaitFleet() })
	f.Must(one.Reinstall(f.Ctx, values))
	f.AwaitFleet()
}

func TestExtenderThatLagsCostsNoMoreVictims(t *testing.T) {
	f := fixture.Alone(t)
	var refusals atomic.Int32
	withExtender(f, func(*corev1.Pod, string) bool { return refusals.Add(-1) < 0 })
	borrower := newTeam(f)
	borrower.Device = "nvidia.com/vgpu"
	owner := borrower.withQuota(0, 4).rival().withQuota(4, 4)
	evicted := borrower.ever(isEvicted)
	borrower.submit(4)
	borrower.await(tally{running: 4})

	// That is enough for several scheduling cycles after the victim has gone.
	refusals.Store(16)
	owner.submit(1)
	owner.await(tally{running: 1})
	borrower.expect("evicted", evicted, 1)
}

// TestExample follows docs/second-scheduler.md. Its extender has five vGPUs on each of two nodes.
func TestExample(t *testing.T) {
	f := fixture.Alone(t)
	research, serving := newTeam(fixture.NewIn(t, f.Lab, "research")), newTeam(fixture.NewIn(t, f.Lab, "serving"))
	research.Device, serving.Device = "nvidia.com/vgpu", "nvidia.com/vgpu"
	withExtender(f, func(_ *corev1.Pod, node string) bool {
		var pods corev1.PodList
		return one.Client.List(f.Ctx, &pods, client.MatchingFields{"spec.nodeName": node}) == nil && len(pods.Items) < 5
	})
	f.EditTarget(one, func(*v1alpha1.ClusterTarget) {})
	f.EditTarget(two, func(target *v1alpha1.ClusterTarget) { target.Spec.ScaleUp.Enabled = new(false) })
	f.Kubectl("patch", "clustertarget", one.Name, "--type", "merge", "--patch-file", example("target.yaml"))
	f.AwaitReady(f.ClusterTarget(one), "Connected")
	f.Run("kubectl", "--context", one.Name, "apply", "-f", example("quotas.yaml"))
	f.Cleanup(func() {
		research.Clear()
		serving.Clear()
		f.Run("kubectl", "--context", one.Name, "delete", "-f", example("quotas.yaml"))
	})
	research.awaitUsed("0")
	serving.awaitUsed("0")

	evicted := research.ever(isEvicted)
	research.Kubectl("apply", "-f", example("research.yaml"))
	research.awaitUsed("8")
	research.Eventually("a pod says what holds it", func() error {
		return fixture.Contains(research.Kubectl("get", "pods", "--output", "yaml"), "ElasticQuota research/gpus")
	})

	serving.Kubectl("apply", "-f", example("serving.yaml"))
	serving.await(tally{running: 5})
	serving.awaitUsed("5")
	research.awaitUsed("5")
	research.expect("evicted", evicted, 3)
	for _, pod := range serving.Pods(one) {
		if pod.Annotations[fixture.BoundByAnnotation] == "" {
			t.Errorf("the extender did not bind %s", pod.Name)
		}
	}
}
