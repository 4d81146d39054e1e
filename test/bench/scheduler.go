package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const (
	quotaCount, gangSize, podSizes = 20, 4, 4
	fullProfile                    = "scheduler-plugins-scheduler"
)

// contender is a scheduler, and the pods that it gets.
type contender struct {
	component, name string
	gangs           bool
}

// measureScheduler compares the second scheduler, with all its plugins, with the default one. Each pod has a quota, and
// needs a GPU and a whole CPU on a node that reports two NUMA zones.
func measureScheduler(ctx context.Context, r *rig) error {
	if err := r.prepareQuotas(ctx); err != nil {
		return err
	}
	contenders := []contender{{lab.Scheduler, corev1.DefaultSchedulerName, false}, {lab.SecondScheduler, fullProfile, false}, {lab.SecondScheduler, fullProfile, true}}
	rates := make([]series, len(contenders))
	var alone, inGangs series
	for run := range r.runs {
		// The machine's speed drifts, and the API server slows as events pile up. So each has a turn as early as its other is late.
		sums := make([]float64, len(contenders))
		for _, i := range []int{2, 0, 1, 1, 0, 2} {
			rate, err := r.bindingRate(ctx, contenders[i])
			if err != nil {
				return err
			}
			sums[i] += rate
		}
		for i, sum := range sums {
			rates[i] = append(rates[i], sum/2)
		}
		alone, inGangs = append(alone, rates[1][run]/rates[0][run]), append(inGangs, rates[2][run]/rates[0][run])
	}
	r.note(fmt.Sprintf("The default scheduler on %d nodes, pods a second", r.quotaNodes), rates[0])
	r.note(fmt.Sprintf("The second scheduler, with all plugins and %d quotas, pods a second", quotaCount), rates[1])
	r.check("The second scheduler ÷ the default one", alone, atLeast(0.8))
	r.note(fmt.Sprintf("The same, with all pods in gangs of %d", gangSize), inGangs)
	return nil
}

func teamName(i int) string { return fmt.Sprint("team-", i%quotaCount) }

func (r *rig) prepareQuotas(ctx context.Context) error {
	target := r.Targets[0]
	values := lab.Values{"podGroupCRD": true, "elasticQuotaCRD": true, "scheduler": lab.Values{"enabled": true, "name": fullProfile, "plugins": lab.Values{
		"enabled": []any{"Coscheduling", "CapacityScheduling", "NodeResourceTopologyMatch", "NodeResourcesAllocatable"}, "disabled": []any{"PrioritySort"},
	}}}
	if err := errors.Join(target.Reinstall(ctx, values), target.ServeTopologies(ctx)); err != nil {
		return err
	}
	err := inParallel(ctx, quotaCount, func(ctx context.Context, i int) error {
		quota := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
			"min": map[string]any{string(lab.ResourceGPU): int64(r.quotaPods / quotaCount), "cpu": int64(r.quotaPods), "memory": "10Ti"},
			"max": map[string]any{string(lab.ResourceGPU): int64(r.quotaPods)},
		}}}
		quota.SetGroupVersionKind(elasticquota.Kind)
		quota.SetName("share")
		return errors.Join(target.OpenNamespace(ctx, teamName(i)), target.Apply(ctx, teamName(i), quota))
	})
	// Without the nodes' heartbeats, the controller manager would taint them. Only one scheduler runs at a time.
	for _, component := range []string{lab.ControllerManager, lab.Agent, lab.Scheduler, lab.SecondScheduler} {
		err = errors.Join(err, target.Kill(component))
	}
	if err != nil {
		return err
	}
	half := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("128Gi"), lab.ResourceGPU: resource.MustParse("4")}
	return inParallel(ctx, r.quotaNodes, func(ctx context.Context, i int) error {
		node := cloudNode(i)
		node.Status.Allocatable = nodeShape.With(lab.ResourceGPU, "8").Resources
		node.Status.Capacity = node.Status.Allocatable
		return errors.Join(r.addNode(ctx, node), target.ReportTopology(ctx, node.Name, "container", lab.Zone{Allocatable: half, Available: half}, lab.Zone{Allocatable: half, Available: half}))
	})
}

// bindingRate starts a scheduler when all pods wait, and returns how many a second it binds from the first to the last.
func (r *rig) bindingRate(ctx context.Context, c contender) (float64, error) {
	target, id := r.Targets[0], rand.String(8)
	pods := r.clients[target].CoreV1().Pods
	err := inParallel(ctx, r.quotaPods, func(ctx context.Context, i int) error {
		pod, gang := newPod(1000, int64(1+i/gangSize%podSizes)<<10), fmt.Sprint(id, "-", i/gangSize)
		pod.Namespace, pod.Name, pod.Labels, pod.Spec.SchedulerName = teamName(i/gangSize), fmt.Sprint(id, "-", i), map[string]string{batchLabel: id}, c.name
		resources := &pod.Spec.Containers[0].Resources
		resources.Requests[lab.ResourceGPU] = resource.MustParse("1")
		if resources.Limits = resources.Requests; c.gangs {
			pod.Labels[podgroup.Label] = gang
		}
		if c.gangs && i%gangSize == 0 {
			group := podgroup.Ref{API: podgroup.Plugins, Namespace: pod.Namespace, Name: gang}.New()
			group.Object["spec"] = map[string]any{"minMember": int64(gangSize)}
			if err := create(ctx, target, group.Unstructured); err != nil {
				return err
			}
		}
		_, err := pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return 0, err
	}
	// An informer goes on when the API server ends a watch that has fallen behind.
	bound, bindings := coreinformers.NewFilteredPodInformer(r.clients[target], metav1.NamespaceAll, 0, cache.Indexers{}, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = batchLabel+"="+id, "spec.nodeName!="
	}), make(chan time.Time, r.quotaPods)
	handler, err := bound.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { bindings <- time.Now() }})
	if err != nil {
		return 0, err
	}
	watching, stop := context.WithTimeout(ctx, patience)
	defer stop()
	go bound.RunWithContext(watching)
	cache.WaitFor(watching, "", handler.HasSyncedChecker())
	started := make(chan error, 1)
	go func() { started <- target.Start(ctx, c.component) }()
	var times []time.Time
	for len(times) < r.quotaPods && watching.Err() == nil {
		select {
		case at := <-bindings:
			times = append(times, at)
		case <-watching.Done():
		}
	}
	stop()
	if err := errors.Join(<-started, target.Kill(c.component), fixture.Want(len(times) == r.quotaPods, "%s bound %d of %d pods", c.name, len(times), r.quotaPods)); err != nil {
		return 0, err
	}
	return float64(len(times)-1) / times[len(times)-1].Sub(times[0]).Seconds(), inParallel(ctx, quotaCount, func(ctx context.Context, i int) error {
		return errors.Join(
			target.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(teamName(i)), client.GracePeriodSeconds(0)),
			target.Client.DeleteAllOf(ctx, podgroup.Ref{API: podgroup.Plugins}.New().Unstructured, client.InNamespace(teamName(i))))
	})
}
