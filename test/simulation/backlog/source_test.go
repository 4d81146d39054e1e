package backlog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
)

// source is the source's API server, and a leader that stands for proxy/scheduler and proxy/dispatch.
type source struct {
	*world
	pods     map[string]*corev1.Pod
	gangs    map[string]*placement.Gang
	policies []*policy.Policy
	made     int

	state *state.State
	// active is the scheduling queue, and rechecks when each pod comes back to it.
	active   []placement.Rank
	rechecks map[string]time.Time
	// assumed holds the virtual node of each pod that was offered for room, or is bound.
	assumed map[string]string
	// room and places say what has changed since the last sweep.
	room, places bool
	decisions    int
}

func newSource(w *world) *source {
	s := &source{world: w, pods: map[string]*corev1.Pod{}, gangs: map[string]*placement.Gang{}}
	s.lead()
	return s
}

// lead starts a leader that knows only what is stored.
func (s *source) lead() {
	s.state = state.New(state.Options{
		Pod: func(name cache.ObjectName) *corev1.Pod { return s.pods[name.Name] }, HasAgent: func(string) bool { return true },
	}, s.now)
	s.active, s.rechecks, s.assumed = nil, map[string]time.Time{}, map[string]string{}
	s.state.Observe(s.stateChanged)
	for _, name := range slices.Sorted(maps.Keys(s.pods)) {
		if node := s.pods[name].Spec.NodeName; node != "" && !podstatus.Terminal(&s.pods[name].Status) {
			s.assumed[name] = node
		}
		s.state.PodSeen(nameOf(name))
	}
	for _, t := range s.targets {
		for _, name := range slices.Sorted(maps.Keys(t.pods)) {
			if chaperon := t.pods[name].chaperon; chaperon != nil {
				s.state.ChaperonSeen(t.name, nil, chaperon, s.now)
			}
		}
	}
}

func nameOf(pod string) cache.ObjectName { return cache.NewObjectName(namespace, pod) }

// job describes pods to submit. One that has no duration runs for ever.
type job struct {
	pods, gpus int
	priority   int32
	duration   time.Duration
	gang       bool
	// only is the one target that its pods may use, or "".
	only string
}

const durationAnnotation, priorityAnnotation, onlyAnnotation = "duration", "priority", "only"

// submit returns the pods' names, which are in the order of their creation.
func (s *source) submit(j job) (names []string) {
	gang := fmt.Sprint("gang-", s.made)
	for range j.pods {
		s.made++
		name := fmt.Sprintf("pod-%05d", s.made)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(s.now),
				Annotations: map[string]string{durationAnnotation: j.duration.String(), priorityAnnotation: fmt.Sprint(j.priority), onlyAnnotation: j.only},
			},
			Spec: corev1.PodSpec{Priority: &j.priority, RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{{
				Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{gpu: gpus(int64(max(j.gpus, 1)))[gpu]}},
			}}},
		}
		if j.duration > 0 {
			pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		}
		if j.gang {
			pod.Labels, s.gangs[gang] = map[string]string{podgroup.Label: gang}, &placement.Gang{Name: gang, MinMember: j.pods}
		}
		s.store(pod)
		names = append(names, name)
	}
	return names
}

func (s *source) store(pod *corev1.Pod) {
	if s.pods[pod.Name] = pod; podstatus.Terminal(&pod.Status) {
		delete(s.assumed, pod.Name)
	}
	s.state.PodSeen(nameOf(pod.Name))
}

func (s *source) remove(names ...string) {
	for _, name := range names {
		delete(s.pods, name)
		delete(s.assumed, name)
		s.state.PodSeen(nameOf(name))
	}
}

func (s *source) stateChanged(c *state.Change) {
	s.activate(slices.Concat(c.Undecided, c.NextInLine)...)
	s.room, s.places = s.room || c.Reserved || c.Rejects != "", s.places || c.Before != c.After
	if entry := cmp.Or(c.After, c.Before); c.Before != c.After {
		if gang, member := podgroup.Of(entry.Pod); member {
			s.activateGang(gang)
		}
	}
	s.soon("dispatcher", c.Name.Name, func() { s.syncPod(c.Name) })
	for _, node := range c.Nodes {
		s.soon("dispatcher/"+node, c.Name.Name, func() { s.syncTarget(c.Name, s.target(node)) })
	}
}

func (s *source) activate(names ...cache.ObjectName) {
	for _, name := range names {
		if pod := s.pods[name.Name]; protocol.Pending(pod) {
			if i, queued := slices.BinarySearchFunc(s.active, placement.RankOf(pod), placement.Rank.Compare); !queued {
				s.active = slices.Insert(s.active, i, placement.RankOf(pod))
			}
		}
	}
}

func (s *source) activateGang(gang podgroup.Ref) {
	members, _ := s.state.Gang(gang)
	for _, member := range members {
		s.activate(nameOf(member.Name))
	}
}

func (s *source) tick() {
	if s.room || s.places {
		s.activate(s.state.Firsts(!s.room)...)
		s.room, s.places = false, false
	}
	for name, at := range s.rechecks {
		if !s.now.Before(at) {
			delete(s.rechecks, name)
			s.activate(nameOf(name))
		}
	}
}

func (s *source) scheduleOne() {
	name := s.active[0].Pod
	s.active = s.active[1:]
	pod := s.pods[name.Name]
	if !protocol.Pending(pod) {
		return
	}
	if node, assumed := s.assumed[pod.Name]; assumed {
		if member := s.state.Member(pod); member.AnswerDue(node, s.now) {
			return
		}
		delete(s.assumed, pod.Name)
		s.room = true
	}
	unit, terms, anchor := s.unitOf(pod)
	if unit == nil {
		return
	}
	s.decisions++
	view := &placement.View{Targets: s.targetsFor(pod, anchor), Facts: s.state, Score: func([]string) map[string]int64 { return nil }}
	decision := placement.Decide(unit, view, s.now)
	if *trace {
		s.traceDecision(pod, &decision)
	}
	if len(decision.Offers) == 1 && decision.Offers[0].ExpectRoom {
		s.assumed[pod.Name] = decision.Offers[0].Node
	}
	s.state.Record(unit, &decision, terms, s.now)
	if decision.Record != nil || decision.DropRecord {
		s.soon("records", unit.Gang.Name, func() {
			s.writes++
			s.gangs[unit.Gang.Name].Record = decision.Record
			gang, _ := podgroup.Of(pod)
			s.activateGang(gang)
		})
	}
	if at, first := decision.RecheckAt, unit.Members[0]; !at.IsZero() && (first.Claim != nil || first.Offer != nil || unit.Gang != nil || !s.state.IsBehind(name)) {
		if last, set := s.rechecks[pod.Name]; !set || at.Before(last) {
			s.rechecks[pod.Name] = at
		}
	}
}

func (s *source) traceDecision(pod *corev1.Pod, decision *placement.Decision) {
	line := fmt.Sprintf("%s %s: %+v", s.now.UTC().Format(time.TimeOnly), pod.Name, decision.Position)
	for _, offer := range decision.Offers {
		line += fmt.Sprintf(", offered to %s (room: %t)", offer.Node, offer.ExpectRoom)
	}
	if len(decision.Recall) > 0 {
		line += ", recalled"
	}
	s.Log(line)
}

func demandOf(pod *corev1.Pod) *placement.Demand {
	return placement.DemandOf(pod, &corev1.PodTemplateSpec{Spec: pod.Spec}, nil)
}

// unitOf returns nil for a pod that another stands for. The anchor is where the pod's gang runs, or "".
func (s *source) unitOf(pod *corev1.Pod) (unit *placement.Unit, terms state.Terms, anchor string) {
	nodes, placed := policy.Nodes{}, []*state.Entry(nil)
	if s.policies != nil {
		placed = s.state.PlacedIn(namespace)
		for _, t := range s.targets {
			nodes[t.name] = labels.Set{v1alpha1.TargetLabel: t.name}
		}
	}
	gang, member := podgroup.Of(pod)
	if member {
		terms.Gang, anchor = &v1alpha1.Gang{Name: gang.Name}, state.Anchor(gang, s.state.InGang(gang))
	}
	if !member || anchor != "" {
		unit = s.state.Unit(pod)
		unit.Joins = member
		if claim := unit.Members[0].Claim; claim != nil && claim.Released {
			placed = policy.WithSeniority(pod, placed)
		}
		unit.Demand, unit.Tiers = demandOf(pod), policy.Plan(s.policies, []*corev1.Pod{pod}, placed, nodes)
		return unit, terms, anchor
	}
	pods, lingering := s.state.Gang(gang)
	if pods[0].UID != pod.UID {
		s.activate(nameOf(pods[0].Name))
		return nil, terms, ""
	}
	unit = s.state.Unit(pods...)
	unit.Gang = new(*s.gangs[gang.Name])
	unit.Gang.Lingering = lingering
	unit.Demand = placement.GangDemand(types.UID(gang.Name), slices.Repeat([]*placement.Demand{demandOf(pod)}, unit.Gang.MinMember))
	unit.Tiers, _ = policy.PlanGang(s.policies, pods, placed, nodes)
	return unit, terms, ""
}

func (s *source) targetsFor(pod *corev1.Pod, anchor string) (targets []placement.Target) {
	sent := map[string]int64{}
	for name, node := range s.assumed {
		sent[node] += gpusOf(s.pods[name])
	}
	for _, t := range s.targets {
		target := placement.Target{
			Node: t.name, Name: t.name, Summary: t.summary, SummaryAt: t.summaryAt, Timeout: 15 * time.Minute, ScaleUp: v1alpha1.ScaleUp{Enabled: new(!t.fixed)},
			Unreported: placement.Resources{gpu: sent[t.name] - t.reportedInUse, corev1.ResourcePods: 1000},
		}
		if only := pod.Annotations[onlyAnnotation]; only != "" && only != t.name {
			target.RuledOut.Code = reason.RuledOut
		}
		if anchor != "" && anchor != t.name {
			target.Barred.Code = reason.GangElsewhere
		}
		targets = append(targets, target)
	}
	return targets
}

func (s *source) syncPod(name cache.ObjectName) {
	v := s.state.View(name, s.now)
	if v.Pod == nil {
		return
	}
	step, pod := protocol.NextForPod(v), new(*v.Pod)
	switch step.Action {
	case "":
		return
	case protocol.Bind:
		pod.Spec.NodeName, s.assumed[pod.Name] = step.Node, step.Node
		s.writes++ // Its event.
	case protocol.Explain:
		pod.Status = *step.Status
		s.writes++
	case protocol.TakeClaim, protocol.ClearClaim, protocol.Mirror:
		pod.Status = *step.Status
	default:
		s.Fatalf("pod %s: nothing here calls for %s", name, step.Action)
	}
	s.writes++
	s.store(pod)
}

func (s *source) syncTarget(name cache.ObjectName, t *target) {
	v := s.state.View(name, s.now)
	for _, step := range protocol.NextInTarget(v, t.name) {
		s.writes++
		chaperon := step.Chaperon.DeepCopy()
		switch step.Action {
		case protocol.Create:
			t.storeChaperon(step.Name, chaperonFor(v.Pod, v.Offer, s.now))
			s.state.OfferSent(name, step.Name)
			continue
		case protocol.Release:
			chaperon.Spec.Release = step.PodUID
		case protocol.Withdraw:
			chaperon.Spec.Withdraw = true
		case protocol.Stop:
			chaperon.Spec.Stop = step.Stop
		case protocol.Discard:
			chaperon = nil
		default:
			s.Fatalf("pod %s: nothing here calls for %s", name, step.Action)
		}
		t.storeChaperon(step.Name, chaperon)
	}
}

func chaperonFor(pod *corev1.Pod, offer *protocol.Offer, now time.Time) *v1alpha1.PodChaperon {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	return &v1alpha1.PodChaperon{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: offer.Chaperon, UID: types.UID(offer.Chaperon), CreationTimestamp: metav1.NewTime(now)},
		Spec: v1alpha1.PodChaperonSpec{
			Source: v1alpha1.SourcePod{PodName: pod.Name, PodUID: pod.UID}, Template: runtime.RawExtension{Raw: must(json.Marshal(template))},
			WhenFull: offer.WhenFull, Gang: offer.Gang,
		},
	}
}

func (s *source) awaits(pod string) reason.Awaits {
	return protocol.Awaits(&s.pods[pod].Status)
}

// describe tells what the first pending pods wait for.
func (s *source) describe() string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s.pods)) {
		if pod := s.pods[name]; protocol.Pending(pod) && len(lines) < 12 {
			lines = append(lines, fmt.Sprintf("%s, priority %d, %d GPUs: %s", name, *pod.Spec.Priority, gpusOf(pod),
				ptr.Deref(podstatus.Condition(&pod.Status, corev1.PodScheduled), corev1.PodCondition{}).Message))
		}
	}
	return strings.Join(lines, "\n")
}
