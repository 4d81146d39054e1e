package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// team is the namespace of the tenant whose input is hard to handle.
const team = "team"

// measureNeighbours times small pods beside each of the worst inputs that another namespace gets accepted.
func measureNeighbours(ctx context.Context, r *rig) error {
	for _, cluster := range r.Clusters() {
		if err := cluster.OpenNamespace(ctx, team); err != nil {
			return err
		}
	}
	for _, measure := range []func(context.Context) error{r.besideEndlessBody, r.besideCostlyRegexp, r.besideLargeSelector, r.besideLargePods, r.besideSharedConfigMaps, r.besideABurst} {
		if err := measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

// nuisance is one run of what the team does. It calls measure once, with the work that small pods are
// timed beside, and then cleans up.
type nuisance func(measure func(work func() error) error) error

// beside checks the time of small pods during a nuisance against that just before it.
func (r *rig) beside(ctx context.Context, what string, do nuisance) error {
	ratios, slowest, err := r.timeBeside(ctx, r.proxied, do)
	if err == nil {
		r.check("Beside "+what+": mean ÷ usual", ratios, atMost(2))
		r.note("The slowest pod beside that, ms", slowest)
	}
	return err
}

func (r *rig) timeBeside(ctx context.Context, way route, do nuisance) (ratios, slowest series, err error) {
	for range r.runs {
		usual, err := r.oneByOne(ctx, way, max(r.samples/5, 3))
		if err != nil {
			return nil, nil, err
		}
		var took series
		if err := do(func(work func() error) (err error) { took, err = r.during(ctx, way, work); return err }); err != nil {
			return nil, nil, err
		}
		ratios, slowest = append(ratios, took.mean()/usual.mean()), append(slowest, slices.Max(took))
	}
	return ratios, slowest, nil
}

// during runs small pods one by one for just as long as some work lasts.
func (r *rig) during(ctx context.Context, way route, work func() error) (took series, err error) {
	b, err := r.newBatch(ctx, way, 1)
	if err != nil {
		return nil, err
	}
	defer b.stop()
	var done atomic.Bool
	var group errgroup.Group
	group.Go(func() error { defer done.Store(true); return work() })
	for i := 0; err == nil && (i == 0 || !done.Load()); i++ {
		var one float64
		one, err = b.timeOne(ctx, i)
		took = append(took, one)
	}
	// They would fill the target over many runs.
	return took, cmp.Or(group.Wait(), err, r.removePods(ctx, namespace))
}

// runTeam creates the team's pods all at once, and returns when they run.
func (r *rig) runTeam(ctx context.Context, count int, shape func(*corev1.Pod)) error {
	way := r.proxied
	way.namespace, way.shape = team, shape
	_, err := r.allAtOnce(ctx, way, count)
	return err
}

// besideABurst also shows what the same does to plain pods, where Outrigger has no part in it.
func (r *rig) besideABurst(ctx context.Context) error {
	ratios, _, err := r.timeBeside(ctx, r.plain, func(measure func(func() error) error) error {
		theirs := route{clusters: r.plain.clusters, namespace: team}
		err := measure(func() error { _, err := r.allAtOnce(ctx, theirs, r.selected); return err })
		return cmp.Or(err, theirs.clusters[0].Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(team), client.GracePeriodSeconds(0)))
	})
	if err != nil {
		return err
	}
	r.note(fmt.Sprintf("A plain pod beside %d plain pods at once: mean ÷ usual", r.selected), ratios)
	return r.beside(ctx, fmt.Sprintf("%d ordinary pods at once", r.selected), r.teamPods(ctx, r.selected, nil))
}

// teamPods is the nuisance of some pods that start together.
func (r *rig) teamPods(ctx context.Context, count int, shape func(*corev1.Pod)) nuisance {
	return func(measure func(func() error) error) error {
		return cmp.Or(measure(func() error { return r.runTeam(ctx, count, shape) }), r.removePods(ctx, team))
	}
}

// teamStream is the nuisance of pods that each come when the last runs. Unlike a burst, which takes
// all the CPU time of a small machine whatever its pods are like, it shows what their kind costs others.
func (r *rig) teamStream(ctx context.Context, count int, shape func(*corev1.Pod)) nuisance {
	way := r.proxied
	way.namespace, way.shape = team, shape
	return func(measure func(func() error) error) error {
		return cmp.Or(measure(func() error { _, err := r.oneByOne(ctx, way, count); return err }), r.removePods(ctx, team))
	}
}

// removePods returns when a namespace has no delegate left.
func (r *rig) removePods(ctx context.Context, name string) error {
	if err := r.Source.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(name)); err != nil {
		return err
	}
	return lab.WaitFor(ctx, "the pods of "+name+" to go", func(ctx context.Context) error {
		for _, cluster := range r.Targets {
			left, err := r.clients[cluster].CoreV1().Pods(name).List(ctx, metav1.ListOptions{Limit: 1, LabelSelector: v1alpha1.SourceIDLabel})
			if err != nil || len(left.Items) > 0 {
				return cmp.Or(err, fmt.Errorf("%s has some", cluster.Name))
			}
		}
		return nil
	})
}

// refuses fails unless the source refuses an object, with some words.
func (r *rig) refuses(ctx context.Context, object client.Object, words string) error {
	err := r.Source.Client.Create(ctx, object, client.DryRunAll)
	return fixture.Want(err != nil && strings.Contains(err.Error(), words), "the %T %s should be refused with %q, and got: %.300v", object, object.GetName(), words, err)
}
