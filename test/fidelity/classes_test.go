package fidelity

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestTheSourcesDefaultPriorityClassNeedNotExistElsewhere(t *testing.T) {
	f := fixture.Alone(t)
	f.CreateForNow(f.Source, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Value: 10, GlobalDefault: true})
	f.Eventually("pods get it", func() error {
		trial := f.Pod("trial")
		return errors.Join(f.Source.Client.Create(f.Ctx, trial, client.DryRunAll), fixture.Want(trial.Spec.PriorityClassName != "", "not yet"))
	})
	for _, target := range f.Targets {
		if delegate := f.AwaitRunningIn(f.Submit(target.Name, fixture.OnlyIn(target)), target); delegate.Spec.PriorityClassName != "" {
			t.Errorf("the delegate has the class %s", delegate.Spec.PriorityClassName)
		}
	}
	f.AwaitMessage(f.Submit("named", fixture.OnlyIn(one), f.Spec("priorityClassName: "+f.Namespace)), "it has no PriorityClass "+f.Namespace)
}

func TestClassesAreCopiedWhereThatIsAllowed(t *testing.T) {
	f := fixture.Parallel(t)
	modest, urgent := f.Namespace+"-modest", f.Namespace+"-urgent"
	f.CreateForNow(f.Source, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: modest}, Value: 1000})
	f.CreateForNow(f.Source, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgent}, Value: 1001})
	f.CreateForNow(f.Source, &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Handler: "sandbox",
		Overhead: &nodev1.Overhead{PodFixed: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}},
	})
	submit := func(name, spec string, target *lab.Cluster) *corev1.Pod {
		pod := f.Pod(name, f.Spec(spec), fixture.OnlyIn(target))
		f.Eventually("admission knows the class", func() error { return f.Source.Client.Create(f.Ctx, pod) })
		return pod
	}
	f.AwaitMessage(submit("a", "priorityClassName: "+modest, one), "it has no PriorityClass "+modest, "maxPriority")
	f.AwaitMessage(submit("b", "runtimeClassName: "+f.Namespace, one), "it has no RuntimeClass "+f.Namespace)
	f.AwaitMessage(submit("c", "priorityClassName: "+urgent, two), "it has no PriorityClass "+urgent, "at least 1001")

	delegate := f.AwaitRunningIn(submit("d", fmt.Sprintf("{priorityClassName: %s, runtimeClassName: %s}", modest, f.Namespace), two), two)
	if *delegate.Spec.Priority != 1000 || delegate.Spec.Overhead.Cpu().MilliValue() != 10 {
		t.Errorf("the delegate has %+v", delegate.Spec)
	}
}
