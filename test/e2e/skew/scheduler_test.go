package skew

import (
	"fmt"
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// enableScheduler turns on the chart's second scheduler until the test ends.
func enableScheduler(f *fixture.Fixture, target *lab.Cluster) error {
	f.Cleanup(func() { f.Must(target.Reinstall(f.Ctx, nil)) })
	return target.Reinstall(f.Ctx, lab.Values{"podGroupCRD": true, "scheduler": lab.Values{"enabled": true, "replicas": 1}})
}

func TestSecondSchedulerBindsOn134(t *testing.T) {
	const scheduler = "outrigger-scheduler"
	f := fixture.New(t, shared)
	f.Must(enableScheduler(f, v134))
	f.EditTarget(v134, func(object *v1alpha1.ClusterTarget) { object.Spec.SchedulerName = scheduler })

	delegate := f.AwaitRunningIn(f.Submit("train", fixture.OnlyIn(v134)), v134)
	if delegate.Spec.SchedulerName != scheduler {
		t.Errorf("the delegate's scheduler is %s, want %s", delegate.Spec.SchedulerName, scheduler)
	}
}

func TestSecondSchedulerSaysWhyItCannotRunOn130(t *testing.T) {
	f := fixture.New(t, shared)
	f.Must(fixture.Contains(fmt.Sprint(enableScheduler(f, v130)), "needs resource.k8s.io/v1, which Kubernetes serves from 1.34"))
}
