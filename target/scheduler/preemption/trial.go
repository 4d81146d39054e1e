package preemption

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework/preemption"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/resources"
)

const trialKey = "Outrigger/trial"

type trialMark struct{}

func (trialMark) Clone() fwk.StateData { return trialMark{} }

// InTrial reports whether a cycle only asks what would fit after some evictions. Plugins must keep nothing from it.
func InTrial(state fwk.CycleState) bool {
	_, err := state.Read(trialKey)
	return err == nil
}

// MarkTrial makes InTrial true.
func MarkTrial(state fwk.CycleState) { state.Write(trialKey, trialMark{}) }

// plan is a reservation, and the pods that have yet to be evicted for it.
type plan struct {
	*reservation
	victims []*corev1.Pod
}

// trial places a unit on the scheduler's snapshot, as the cluster will be once the pods that
// are leaving have left, and those that have room kept for them have come.
type trial struct {
	judge
	profile  framework.Framework
	snapshot fwk.MutableSnapshotSharedLister
	unit     Unit
	// candidates and leaving are by node.
	candidates map[string][]*victim
	leaving    map[string][]*corev1.Pod
	pods       map[types.UID]fwk.PodInfo
	// evicted are the victims of earlier preemptions.
	evicted sets.Set[types.UID]
	// others are the places that are kept for other pods.
	others []Place
	// freed are the unit's own earlier victims, which are gone. Doubted is set if that has been no help before.
	freed   []*corev1.Pod
	doubted bool
	// refused are the nodes that were chosen although an extender turns them down as they are.
	refused sets.Set[string]
	victims []*victim
	plan    plan
}

// plan returns nil if the unit would not fit after any evictions that it may make.
func (p *Preemptor) plan(ctx context.Context, unit Unit, earlier *reservation) (_ *plan, err error) {
	t := &trial{
		judge:   judge{namespace: unit.Pods[0].Namespace, priority: unit.Priority(), usage: elasticquota.Usage{}},
		profile: p.profile, snapshot: p.profile.MutableSnapshotSharedLister(), unit: unit, evicted: p.reservations.victims(),
		candidates: map[string][]*victim{}, leaving: map[string][]*corev1.Pod{}, pods: map[types.UID]fwk.PodInfo{},
	}
	t.refused = sets.New[string]()
	if _, t.doubted = p.reservations.inVain.Get(unit.Pods[0].UID); earlier != nil {
		t.freed = earlier.awaited
	}
	if p.Quotas != nil {
		t.rules, t.reclaims = p.Quotas.Rules(), p.Quotas.Guarantees(unit)
	}
	nodes, err := t.snapshot.NodeInfos().List()
	if err != nil || earlier == nil && !t.hasProspects(nodes) {
		return nil, err
	}
	if err := t.snapshot.StartMutations(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.snapshot.EndMutations()) }()
	t.plan.reservation = &reservation{priority: t.priority}
	if err := errors.Join(t.takeStock(ctx, nodes), t.addAwaited(p.reservations.Against(unit.Pods[0].UID, t.namespace, t.priority)), t.markBudgeted(p)); err != nil {
		return nil, err
	}
	// The usage now comes from the snapshot, so it agrees with the candidates.
	t.reclaims = t.rules.Guarantees(t.usage, t.namespace, unit.Requests())
	placed, err := t.place(ctx)
	if len(placed) < unit.Needed || err != nil {
		return nil, err
	}
	requests := resources.RequestsOf(placed...)
	victims, found := t.forQuota(t.allCandidates(), requests)
	if !found {
		p.Quotas.CannotReclaim(unit)
		return nil, nil
	}
	if err := errors.Join(t.evict(ctx, victims), t.reprieve(ctx, placed, requests)); err != nil {
		return nil, err
	}
	return t.conclude(requests), nil
}

// hasProspects spares most pods that cannot be scheduled the cost of a trial.
func (t *trial) hasProspects(nodes []fwk.NodeInfo) bool {
	return slices.ContainsFunc(nodes, func(node fwk.NodeInfo) bool {
		return slices.ContainsFunc(node.GetPods(), func(on fwk.PodInfo) bool {
			return t.threatens(on.GetPod().Namespace, corev1helpers.PodPriority(on.GetPod()))
		})
	})
}

// takeStock sorts the pods on the nodes, which are those from before the mutations began.
func (t *trial) takeStock(ctx context.Context, nodes []fwk.NodeInfo) error {
	for _, node := range nodes {
		name := node.Node().Name
		// The pods on a virtual node use nothing in this cluster.
		if node.Node().Labels[names.NodeTypeLabel] == names.NodeTypeVirtual {
			continue
		}
		for _, info := range node.GetPods() {
			pod := info.GetPod()
			if pod.DeletionTimestamp == nil && !t.evicted.Has(pod.UID) {
				t.note(info, name)
				continue
			}
			t.leaving[name] = append(t.leaving[name], pod)
			if err := t.snapshot.RemovePod(klog.FromContext(ctx), pod, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) note(info fwk.PodInfo, node string) {
	pod := info.GetPod()
	priority := corev1helpers.PodPriority(pod)
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	threatened := t.threatens(pod.Namespace, priority) && !static
	var requests resources.Amounts
	if threatened || t.rules.Has(pod.Namespace) {
		requests = resources.RequestsOf(pod)
		t.usage.Add(pod.Namespace, requests)
	}
	gang, inGang := podgroup.Of(pod)
	switch t.pods[pod.UID] = info; {
	case t.unit.has(pod.UID):
		t.plan.places = append(t.plan.places, Place{Pod: pod, Node: node, Requests: resources.RequestsOf(pod)})
	case threatened && (!inGang || !gang.Has(t.unit.Pods[0])):
		t.candidates[node] = append(t.candidates[node], &victim{
			uid: pod.UID, namespace: pod.Namespace, node: node, priority: priority, requests: requests, started: util.GetPodStartTime(pod).Time, inGang: inGang,
		})
	}
}

// addAwaited adds the pods that room is kept for, by us or by a nomination that upstream would heed.
func (t *trial) addAwaited(places []Place) error {
	nodes, err := t.snapshot.NodeInfos().List()
	for _, node := range nodes {
		for _, info := range t.profile.NominatedPodsForNode(node.Node().Name) {
			if pod := info.GetPod(); corev1helpers.PodPriority(pod) >= t.priority {
				places = append(places, Place{Pod: pod, Node: node.Node().Name, Requests: resources.RequestsOf(pod)})
			}
		}
	}
	for _, place := range places {
		if _, gone := t.snapshot.NodeInfos().Get(place.Node); gone == nil && t.pods[place.Pod.UID] == nil && !t.unit.has(place.Pod.UID) {
			t.usage.Add(place.Pod.Namespace, place.Requests)
			t.others = append(t.others, place)
			err = errors.Join(err, t.add(place.Pod, place.Node))
		}
	}
	return err
}

func (t *trial) add(pod *corev1.Pod, node string) error {
	placed := *pod
	placed.Spec.NodeName = node
	info, err := framework.NewPodInfo(&placed)
	if err != nil {
		return err
	}
	t.pods[pod.UID] = info
	return t.snapshot.AddPod(info, node)
}

// markBudgeted lets the victims that would go first use up what each PodDisruptionBudget allows.
func (t *trial) markBudgeted(p *Preemptor) error {
	budgets, err := p.budgets.List(labels.Everything())
	if len(budgets) == 0 {
		return err
	}
	type listed struct {
		upstream.Victim
		own *victim
	}
	var all []listed
	for _, v := range slices.SortedFunc(slices.Values(t.allCandidates()), t.byLoss) {
		all = append(all, listed{upstream.NewPodVictim(t.pods[v.uid], nil, nil), v})
	}
	violating, _ := upstream.FilterVictimsWithPDBViolation(all, budgets)
	for _, v := range violating {
		v.Victim.own.budgeted = true
	}
	return err
}

func (t *trial) allCandidates() (all []*victim) {
	for _, on := range t.candidates {
		all = append(all, on...)
	}
	return all
}
