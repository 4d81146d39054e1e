// Package preview puts pods that do not exist to placement.Decide, outside the scheduler's cycle. Of upstream's
// filters it applies those on a virtual node's labels and taints, and it knows nothing of spreading among targets.
package preview

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/placement/topology"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/translate"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

// Source is what is known of a source, as far as one namespace needs it.
type Source struct {
	Namespace *corev1.Namespace
	// Targets are those that serve it.
	Targets  []Target
	State    *state.State
	Policies *policy.Controller
	Models   accelerators.Table
	// Claim and Template return an object of the namespace, or nil.
	Claim    func(name string) *corev1.PersistentVolumeClaim
	Template func(name string) *resourcev1.ResourceClaimTemplate
}

// Target is a target, and its virtual node.
type Target struct {
	*fleet.State
	VirtualNode *corev1.Node
	// Closed says that it is known not to have opened the namespace.
	Closed bool
}

// Describe returns the unit of one proxy pod, or of a group if that is not nil, and the fleet as it would see it.
func (s *Source) Describe(pods []*corev1.Pod, group *placement.Group, now time.Time) (*placement.Unit, *placement.View) {
	view := &placement.View{Targets: s.targetsFor(pods), Facts: s.State, Score: func([]string) map[string]int64 { return nil }}
	unit := &placement.Unit{Group: group, Rehearsed: true, History: placement.History{FirstLook: now.Add(-time.Hour)}}
	var demands []*placement.Demand
	for _, pod := range pods {
		demand, err := s.demandOf(pod, view.Targets)
		if err != nil {
			unit.Problem = err.Error()
		}
		unit.Members, demands = append(unit.Members, placement.Member{Pod: pod, Demand: demand}), append(demands, demand)
	}
	if !election.NamespaceEnabled(s.Namespace.Labels) {
		unit.Problem = fmt.Sprintf("namespace %s needs the label %s=true", s.Namespace.Name, v1alpha1.EnabledLabel)
	}
	if unit.Problem != "" {
		return unit, view
	}
	if unit.Demand = demands[0]; group != nil {
		unit.Demand = placement.GroupDemand(group.ID, demands)
	}
	if record := placeholder.RecordOf(pods[0]); record != nil {
		unit.Origin = &record.From
	}
	nodes := policy.Nodes{}
	for _, t := range s.Targets {
		nodes.Add(t.VirtualNode, s.Namespace.Name)
	}
	allowed, limits := s.Policies.Limits(&policy.Request{Pods: pods, Nodes: nodes})
	tiers, own := policy.PlanGroup(s.Policies.In(s.Namespace.Name), pods, s.State.In(s.Namespace.Name), nodes)
	unit.Tiers, unit.Limits, unit.Budget = policy.Within(tiers, allowed), limits, s.Policies.Budget(pods)
	for i, pod := range pods {
		if theirs := own[pod.UID]; theirs != nil {
			unit.Members[i].OwnTiers = policy.Within(theirs, allowed)
		}
	}
	return unit, view
}

func (s *Source) demandOf(pod *corev1.Pod, targets []placement.Target) (*placement.Demand, error) {
	template, err := translate.Template(pod)
	if err != nil {
		return nil, err
	}
	models, err := s.Models.Resolve(pod.Annotations[v1alpha1.AcceleratorsAnnotation], func() []string { return fleet.ModelsOf(targets) })
	return placement.DemandOf(pod, template, nil).Claiming(pod.Spec.ResourceClaims, s.Template).Of(models), err
}

func (s *Source) targetsFor(pods []*corev1.Pod) (targets []placement.Target) {
	var levels []topology.Target
	for _, t := range s.Targets {
		levels = append(levels, t.Levels(t.VirtualNode))
	}
	clusterKeys := topology.ClusterKeys(levels)
	for i, t := range s.Targets {
		target := t.ForPlacement()
		target.ClusterLabels, target.OwnLabels = levels[i].ClusterLabels(clusterKeys), levels[i].OnlyOwn()
		for _, pod := range pods {
			s.constrain(&target, t, pod)
		}
		if t.Closed {
			target.Barred = reason.Reason{Code: reason.Refused, Words: opening.Closed(s.Namespace.Name)}
		}
		if t.KeptFrom(s.Namespace.Labels) {
			target.Barred = reason.Reason{Code: reason.KeptForOthers}
		}
		targets = append(targets, target)
	}
	return targets
}

// DependsOnPeers reports whether a proxy pod is spread among targets, or kept near others, which a preview does not judge.
func DependsOnPeers(pod *corev1.Pod) bool {
	rules, err := election.TopologyOf(pod)
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	return err != nil || len(rules.Together)+len(rules.Require)+len(rules.Forbid) > 0 || rules.NeedPeers() ||
		affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil || len(pod.Spec.TopologySpreadConstraints) > 0
}

// Admits reports whether a pod's own constraints and volumes let it go behind a virtual node.
func (s *Source) Admits(pod *corev1.Pod, node string) bool {
	return slices.ContainsFunc(s.targetsFor([]*corev1.Pod{pod}), func(t placement.Target) bool { return t.Node == node && !t.Barred.Given() && !t.RuledOut.Given() })
}

func (s *Source) constrain(target *placement.Target, t Target, pod *corev1.Pod) {
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(election.ForVirtualNodes(pod)).Match(t.VirtualNode); !matches {
		target.RuledOut = reason.Reason{Code: reason.RuledOut, Words: "node(s) didn't match Pod's node affinity/selector"}
	}
	if words := virtualnode.Cordoned(t.VirtualNode, pod); words != "" {
		target.Barred = reason.Reason{Code: reason.Cordoned, Words: words}
	}
	for _, name := range volume.ClaimNames(pod) {
		claim := s.Claim(name)
		if claim == nil || tie.Shared(claim) {
			continue
		}
		if words := volume.Barred(claim, t.State); words != "" {
			target.Barred = reason.Reason{Code: reason.Volume, Words: words}
		}
	}
}
