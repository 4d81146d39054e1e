package placement

import (
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const secondScheduler = "outrigger-scheduler"

func scheduledBy(name string) fixture.PodOption {
	return func(pod *corev1.Pod) { pod.Spec.SchedulerName = name }
}

func TestSchedulerInTheTarget(t *testing.T) {
	f := setUp(t)
	f.EditTarget(two, func(target *v1alpha1.ClusterTarget) { target.Spec.SchedulerName = secondScheduler })
	for _, tc := range []struct {
		pod    *corev1.Pod
		target *lab.Cluster
		want   string
	}{
		{f.Submit("plain", fixture.OnlyIn(one)), one, corev1.DefaultSchedulerName},
		{f.Submit("named", fixture.OnlyIn(one), scheduledBy(secondScheduler)), one, secondScheduler},
		{f.Submit("by-target", fixture.OnlyIn(two)), two, secondScheduler},
	} {
		if got := f.AwaitRunningIn(tc.pod, tc.target).Spec.SchedulerName; got != tc.want {
			t.Errorf("%s was scheduled by %s, want %s", tc.pod.Name, got, tc.want)
		}
	}

	t.Log("A name that nothing serves")
	f.EditTarget(three, func(target *v1alpha1.ClusterTarget) { target.Spec.SchedulerName = "volcano" })
	pinned := f.Submit("pinned", fixture.OnlyIn(three))
	f.AwaitRunningIn(hint(f, f.Submit("free", gated, fixture.OnlyIn(one, three)), fixture.NodeOf(three)), one)
	f.AwaitMessage(pinned, `no scheduler named "volcano" answered there`)
}

func TestExtender(t *testing.T) {
	f := setUp(t)
	node := three.Name + "-cpu-2"
	server := f.ServeExtender(three, func(_ *corev1.Pod, name string) bool { return name == node })
	values, err := lab.ReadValues(fixture.Example("values-extender.yaml"))
	f.Must(err)
	extender := values["scheduler"].(lab.Values)["extenders"].([]any)[0].(lab.Values)
	extender["urlPrefix"], extender["ignorable"] = server.URL, true
	f.Cleanup(func() { f.Must(three.Reinstall(f.Ctx, nil)); f.AwaitFleet() })
	f.Must(three.Reinstall(f.Ctx, values))
	f.AwaitFleet()
	f.EditTarget(three, func(*v1alpha1.ClusterTarget) {})
	f.Kubectl("patch", "clustertarget", three.Name, "--type", "merge", "--patch-file", fixture.Example("vgpu-target.yaml"))
	f.AwaitReady(f.ClusterTarget(three), "Connected")

	vgpu := []fixture.PodOption{fixture.Needs("nvidia.com/vgpu", "1"), fixture.Needs("nvidia.com/gpumem", "3000")}
	for _, pod := range append(submitGang(f, "workers", 3, vgpu...), f.Submit("alone", vgpu...)) {
		if delegate := f.AwaitRunningIn(pod, three); delegate.Spec.NodeName != node || delegate.Annotations[fixture.BoundByAnnotation] == "" {
			t.Errorf("%s is on %s with %v: the extender did not place it", pod.Name, delegate.Spec.NodeName, delegate.Annotations)
		}
	}

	t.Log("An ignorable extender that is down blocks nothing")
	server.Close()
	f.AwaitRunningIn(f.Submit("plain", fixture.OnlyIn(three)), three)
	f.AwaitRunningIn(f.Submit("unserved", vgpu...), three)
}

// queueAdmission gates every new pod of the namespace, as Kueue's webhook does.
func queueAdmission(f *fixture.Fixture, target *lab.Cluster, gate string) {
	f.Helper()
	name := metav1.ObjectMeta{Name: f.Namespace}
	f.CreateForNow(target, &admissionregistrationv1.MutatingAdmissionPolicy{ObjectMeta: name, Spec: admissionregistrationv1.MutatingAdmissionPolicySpec{
		ReinvocationPolicy: admissionregistrationv1.NeverReinvocationPolicy,
		MatchConstraints: &admissionregistrationv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: labels.Set{corev1.LabelMetadataName: f.Namespace}},
			ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{RuleWithOperations: admissionregistrationv1.RuleWithOperations{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}}},
		},
		Mutations: []admissionregistrationv1.Mutation{{
			PatchType:          admissionregistrationv1.PatchTypeApplyConfiguration,
			ApplyConfiguration: &admissionregistrationv1.ApplyConfiguration{Expression: `Object{spec: Object.spec{schedulingGates: [Object.spec.schedulingGates{name: "` + gate + `"}]}}`},
		}},
	}})
	f.CreateForNow(target, &admissionregistrationv1.MutatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionregistrationv1.MutatingAdmissionPolicyBindingSpec{PolicyName: name.Name}})
	f.Eventually("the policy is in force", func() error {
		pod := f.Pod("probe")
		f.Must(target.Client.Create(f.Ctx, pod, client.DryRunAll))
		return fixture.Want(len(pod.Spec.SchedulingGates) > 0, "a pod gets no gate")
	})
}

func TestTargetThatQueuesPods(t *testing.T) {
	f := setUp(t)
	const gate = "kueue.x-k8s.io/admission"
	queueAdmission(f, one, gate)
	pod := hint(f, f.Submit("admitted", gated), fixture.NodeOf(one))
	f.AwaitMessage(pod, "Waiting for target-1, until ", "behind the scheduling gate "+gate)
	candidate := &f.Copies(pod, one)[0]
	f.Edit(one, candidate, func() { candidate.Spec.SchedulingGates = nil })
	f.AwaitRunningIn(pod, one)

	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: 2 * time.Second}
	})
	f.AwaitRunningIn(hint(f, f.Submit("overdue", gated, fixture.OnlyIn(one, two)), fixture.NodeOf(one)), two)
}

func TestTargetsOwnNominationShowsOnTheChaperon(t *testing.T) {
	f := setUp(t)
	node := f.AddDevices(one, 1)
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Value: 1000}
	for _, cluster := range []*lab.Cluster{f.Source, one} {
		f.CreateForNow(cluster, class.DeepCopy())
	}
	f.AwaitRunningIn(f.Submit("victim", f.NeedsDevice(), fixture.Annotated(lab.StopAfterAnnotation, "3s")), one)
	chaperons, err := one.Client.Watch(f.Ctx, &v1alpha1.PodChaperonList{}, client.InNamespace(f.Namespace))
	f.Must(err)
	defer chaperons.Stop()
	urgent := f.Pod("urgent", f.NeedsDevice(), fixture.OnlyIn(one), func(pod *corev1.Pod) { pod.Spec.PriorityClassName = class.Name })
	f.Eventually("the class is known", func() error { return f.Source.Client.Create(f.Ctx, urgent) })
	for event := range chaperons.ResultChan() {
		switch chaperon := event.Object.(*v1alpha1.PodChaperon); {
		case chaperon.Status.NominatedNodeName == node.Name:
			return
		case chaperon.Spec.Source.PodName == urgent.Name && chaperon.Status.NodeName != "":
			t.Fatal("the pod was bound, and its chaperon never showed the nomination")
		}
	}
	t.Fatal("the watch ended")
}
