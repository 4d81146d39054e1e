package chaos

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
)

const (
	// replicas is the size of a Deployment of which a budget lets one be down.
	replicas = 6
	// evictionInterval is how often each target tries to evict one.
	evictionInterval = 2 * time.Second
)

// evictionCounts are the outcomes of those attempts.
type evictionCounts struct {
	evicted, refused int32
	// fewest is how many replicas ran at the worst moment.
	fewest int
}

// keepEvicting runs that Deployment in a namespace of its own, and evicts its delegates in all targets until the result is called.
func keepEvicting(f *fixture.Fixture) (stop func() evictionCounts) {
	f = fixture.New(f.TB, f.Lab)
	events := f.Record()
	f.Apply(f.Source, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}`)
	template, selector := f.Template("web", fixture.Annotated(v1alpha1.TargetConstraintsAnnotation,
		`topologySpreadConstraints: [{maxSkew: 1, topologyKey: outrigger.dev/target, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}]`))
	deployment := &appsv1.Deployment{ObjectMeta: f.Meta("web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: selector, Template: template}}
	f.Create(f.Source, deployment)
	f.AwaitRollout(deployment)

	ctx, cancel := context.WithCancel(f.Context())
	var evictors sync.WaitGroup
	var evicted, refused atomic.Int32
	for i, target := range f.Targets {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		evictors.Go(func() {
			for ; ctx.Err() == nil; pause(ctx, time.Until(time.Now().Truncate(evictionInterval).Add(evictionInterval))) {
				var pods corev1.PodList
				if target.Client.List(ctx, &pods, client.InNamespace(f.Namespace), client.MatchingFields{"status.phase": "Running"}) != nil || len(pods.Items) == 0 {
					continue
				}
				switch err := fixture.Evict(ctx, target, new(oneOf(random, pods.Items...))); {
				case err == nil:
					evicted.Add(1)
				case apierrors.IsTooManyRequests(err), apierrors.IsForbidden(err):
					refused.Add(1)
				}
			}
		})
	}
	return func() evictionCounts {
		cancel()
		evictors.Wait()
		return evictionCounts{evicted.Load(), refused.Load(), history.FewestRunning(events(), replicas)}
	}
}
