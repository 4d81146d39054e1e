package chaperon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/provisioning"
)

func requested(v *View) {
	v.Chaperon.Spec.Provisioning = &v1alpha1.Provisioning{Name: "outrigger-a", Pods: 2}
}

var noStock = provisioning.Answer{Waits: &v1alpha1.ScaleUpVerdict{Outlook: v1alpha1.ScaleUpCannot, Requested: true, Message: "no stock"}}

func toldToWait(v *View) { v.Chaperon.Status = provisioned(*v, noStock).Status }

func TestAReleasedPodStaysBehindItsGateForItsRequest(t *testing.T) {
	for _, tc := range []struct {
		name   string
		given  given
		answer provisioning.Answer
		want   string
		polls  bool
	}{
		{"with no request, it goes ahead", nil, provisioning.Answer{}, "Ungate", false},
		{"it waits in silence for the others", nil, provisioning.Answer{Gathering: true}, "", true},
		{"it passes on the autoscaler's word", nil, noStock, "Report Waiting Unschedulable pod no stock", true},
		{"once", given{toldToWait}, noStock, "", true},
		{"it uses the nodes that were ordered", given{toldToWait}, provisioning.Answer{Annotations: map[string]string{"uses": "outrigger-a"}}, "Ungate outrigger-a", false},
	} {
		v := append(given{requested, held, released}, tc.given...).view()
		step := provisioned(v, tc.answer)
		words := fmt.Sprintln(step.Action, step.Status.Phase, step.Status.Reason, step.Status.PodUID, step.Annotations["uses"])
		if verdict := step.Status.ScaleUp; verdict != nil {
			words += verdict.Message
		}
		if got := strings.Join(strings.Fields(words), " "); got != tc.want || (step.RecheckIn > 0) != tc.polls {
			t.Errorf("%s: got %q and a recheck in %s, want %q", tc.name, got, step.RecheckIn, tc.want)
		}
	}
}

func TestAWithdrawalDoesNotWaitForARequest(t *testing.T) {
	if step := Next(given{requested, held, released, toldToWait, withdrawn}.view()); step.Action != Withdraw {
		t.Errorf("got %q", step.Action)
	}
}

func TestAfterARequest(t *testing.T) {
	full := scheduler("Unschedulable")
	consumes := func(v *View) {
		v.Pod.Annotations = map[string]string{provisioning.ClassAnnotation: "best-effort-atomic-scale-up.autoscaling.x-k8s.io"}
	}
	late := func(v *View) { v.Now = v.Now.Add(provisioning.Booking) }
	bound := func(v *View) { v.Pod.Spec.NodeName = "node" }
	for _, tc := range []struct {
		name    string
		given   given
		want    string
		recheck time.Duration
	}{
		{"it is not Held again while its scheduler thinks", given{ungated}, "", 0},
		{"whose answer is passed on", given{ungated, full}, "Report Waiting Unschedulable", 0},
		{"as is a binding", given{ungated, bound}, "Report Bound", 0},
		{"and a namespace that was closed", given{closed}, "Report Held Refused", 0},
		{"it waits for the nodes that were ordered", given{ungated, consumes, full, reported}, "", provisioning.Booking},
		{"and then asks by itself", given{ungated, consumes, full, reported, late}, "LeaveRequest", 0},
		{"once", given{ungated, full, reported, late}, "", 0},
		{"unless it is withdrawn", given{ungated, consumes, full, reported, late, withdrawn}, "Withdraw", 0},
	} {
		v := append(given{requested, held, released, toldToWait}, tc.given...).view()
		step := afterRequest(v, Next(v))
		if got := strings.TrimSpace(fmt.Sprintln(step.Action, step.Status.Phase, step.Status.Reason)); got != tc.want || step.RecheckIn != tc.recheck {
			t.Errorf("%s: got %q and a recheck in %s, want %q and %s", tc.name, got, step.RecheckIn, tc.want, tc.recheck)
		}
	}
}

func TestWhichPodsARequestIsFor(t *testing.T) {
	scheme := runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{corev1.AddToScheme, v1alpha1.AddToScheme} {
		if err := add(scheme); err != nil {
			t.Fatal(err)
		}
	}
	another := func(v *View) { v.Chaperon.Spec.Provisioning.Name = "outrigger-b" }
	elsewhere := func(v *View) { v.Chaperon.Namespace = "other" }
	named := func(v *View) { v.Chaperon.Name, v.Chaperon.UID = "peer", "peer" }
	for _, tc := range []struct {
		name string
		peer given
		want string
	}{
		{"a peer that is held, and not released yet", given{requested, held}, "peer train"},
		{"one whose pod has yet to be made", given{requested}, "gathers"},
		{"one that is withdrawn", given{requested, held, withdrawn}, "gathers"},
		{"one that was declined", given{requested, held, func(v *View) { v.Chaperon.Status.Phase = v1alpha1.ChaperonDeclined }}, "gathers"},
		{"one that has passed its gate", given{requested, candidate}, "too late"},
		{"a pod of another request", given{requested, another, candidate}, "gathers"},
		{"of none", given{candidate}, "gathers"},
		{"of another namespace", given{requested, elsewhere, held}, "gathers"},
	} {
		own, peer := given{requested, held, released}.view(), append(given{named}, tc.peer...).view()
		cluster := fake.NewClientBuilder().WithScheme(scheme).WithObjects(own.Chaperon, own.Pod, peer.Chaperon)
		if peer.Pod != nil {
			cluster.WithObjects(peer.Pod)
		}
		pods, inTime := (&reconciler{client: cluster.Build(), quotas: &optional.Cache[elasticquota.ElasticQuota]{}}).askingWith(t.Context(), own.Chaperon)
		var words []string
		for _, pod := range pods {
			words = append(words, pod.Name)
		}
		if !inTime {
			words = append(words, "too late")
		} else if pods == nil {
			words = append(words, "gathers")
		}
		if got := strings.Join(words, " "); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestNoNodesAreRequestedPastAQuota(t *testing.T) {
	cpus := func(amount int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(amount, resource.DecimalSI)}
	}
	quota := func(namespace string, used int64) *elasticquota.ElasticQuota {
		return &elasticquota.ElasticQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "share"},
			Spec:       elasticquota.Spec{Min: cpus(5), Max: cpus(8)}, Status: elasticquota.Status{Used: cpus(used)},
		}
	}
	for _, tc := range []struct {
		name, scheduler string
		own, others     int64
		want            bool
	}{
		{"within its max", "second", 4, 0, false},
		{"past its max together", "second", 5, 0, true},
		{"with nothing idle to borrow", "second", 2, 5, true},
		{"within its min", "second", 1, 8, false},
		{"with the default scheduler", corev1.DefaultSchedulerName, 8, 0, false},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}, Spec: corev1.PodSpec{
			SchedulerName: tc.scheduler, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(2)}}},
		}}
		if got := pastQuota([]*elasticquota.ElasticQuota{quota("team", tc.own), quota("other", tc.others)}, []*corev1.Pod{pod, pod}); got != tc.want {
			t.Errorf("%s: got %t", tc.name, got)
		}
	}
}
