package preemption

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"outrigger.dev/outrigger/internal/resources"
)

// place puts the unit's pods on nodes one by one, until enough have one or too few are left.
func (t *trial) place(ctx context.Context) (placed []*corev1.Pod, err error) {
	for i, pod := range t.unit.Pods {
		if len(placed) == t.unit.Needed || len(placed)+len(t.unit.Pods)-i < t.unit.Needed {
			break
		}
		node, victims, err := t.find(ctx, pod)
		if err != nil {
			return nil, err
		}
		if node == "" {
			continue
		}
		if err := errors.Join(t.evict(ctx, victims), t.add(pod, node)); err != nil {
			return nil, err
		}
		placed, t.plan.places = append(placed, pod), append(t.plan.places, Place{Pod: pod, Node: node, Requests: resources.RequestsOf(pod)})
	}
	return placed, nil
}

// evict takes victims out of the trial's cluster.
func (t *trial) evict(ctx context.Context, victims []*victim) (err error) {
	t.take(victims...)
	t.victims = append(t.victims, victims...)
	for _, v := range victims {
		t.candidates[v.node] = slices.DeleteFunc(t.candidates[v.node], func(other *victim) bool { return other == v })
		err = errors.Join(err, t.snapshot.RemovePod(klog.FromContext(ctx), t.pods[v.uid].GetPod(), v.node))
	}
	return err
}

// reprieve puts back, the gravest loss first, each victim that later ones have made needless.
func (t *trial) reprieve(ctx context.Context, placed []*corev1.Pod, requests resources.Amounts) error {
	all := slices.SortedFunc(slices.Values(t.victims), t.byLoss)
	for _, v := range slices.Backward(all) {
		if len(t.victims) == 1 || t.refused.Has(v.node) {
			continue
		}
		t.spare(v)
		t.victims = slices.DeleteFunc(t.victims, func(other *victim) bool { return other == v })
		err := t.snapshot.AddPod(t.pods[v.uid], v.node)
		needed := len(t.rules.Excesses(t.usage, t.namespace, requests)) > 0
		for _, pod := range placed {
			if there := t.pods[pod.UID].GetPod(); !needed && err == nil && mayClash(there, t.pods[v.uid].GetPod()) {
				needed, err = t.isDisplaced(ctx, pod, there.Spec.NodeName)
			}
		}
		if needed {
			err = errors.Join(err, t.evict(ctx, []*victim{v}))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayClash reports whether a pod's place could depend on another's being gone.
func mayClash(pod, other *corev1.Pod) bool {
	repels := func(pod *corev1.Pod) bool {
		return pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil
	}
	return pod.Spec.NodeName == other.Spec.NodeName || pod.Namespace == other.Namespace && len(pod.Spec.Volumes) > 0 ||
		repels(pod) || repels(other) || len(pod.Spec.TopologySpreadConstraints) > 0
}

// isDisplaced reports whether a pod that has been placed would no longer pass the filters there.
func (t *trial) isDisplaced(ctx context.Context, pod *corev1.Pod, name string) (bool, error) {
	if err := t.snapshot.RemovePod(klog.FromContext(ctx), pod, name); err != nil {
		return false, err
	}
	node, err := t.snapshot.NodeInfos().Get(name)
	state := framework.NewCycleState()
	MarkTrial(state)
	_, status, _ := t.profile.RunPreFilterPlugins(ctx, state, pod)
	if status.IsSuccess() && err == nil {
		status = t.profile.RunFilterPlugins(ctx, state, pod, node)
	}
	return !status.IsSuccess(), errors.Join(err, t.add(pod, name))
}

// conclude lists the victims, and the earlier ones that the unit waits for too: those on its nodes, or all if its quota
// admits it only without them. A pod that ends for another cause gives no claim to its room.
func (t *trial) conclude(requests resources.Amounts) *plan {
	t.plan.reclaims = t.reclaims
	for _, v := range t.victims {
		t.plan.victims = append(t.plan.victims, t.pods[v.uid].GetPod())
	}
	t.plan.awaited = slices.Clone(t.plan.victims)
	present := t.usage.Clone()
	for _, pods := range t.leaving {
		for _, pod := range pods {
			present.Add(pod.Namespace, resources.RequestsOf(pod))
		}
	}
	forQuota := len(t.victims) == 0 && len(t.rules.Excesses(present, t.namespace, requests)) > 0
	for node, pods := range t.leaving {
		own := slices.ContainsFunc(t.plan.places, func(place Place) bool { return place.Node == node })
		for _, pod := range pods {
			if (own || forQuota) && (t.evicted.Has(pod.UID) || upstream.PodTerminatingByPreemption(pod)) {
				t.plan.awaited = append(t.plan.awaited, pod)
			}
		}
	}
	return &t.plan
}
