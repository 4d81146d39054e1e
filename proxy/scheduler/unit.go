package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/proxy/state/owners"
	"outrigger.dev/outrigger/proxy/translate"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

// describeUnit gathers, from memory, the unit that a cycle is for and the targets as they are for it. It
// leaves the unit nil if there is nothing to decide in this cycle.
func (s *Scheduler) describeUnit(ctx context.Context, c *cycle) error {
	// The queue's copy can lack a hint that has just been set.
	latest := s.State.Member(c.pod).Pod
	if !protocol.Pending(latest) {
		return nil
	}
	c.pod = latest
	s.findTargets(c)
	s.findGroup(c)
	pods := []*corev1.Pod{c.pod}
	if c.assembling {
		pods = c.roll.Pending
	}
	problem := s.gather(c)
	switch {
	case errors.Is(problem, podgroup.ErrLoading), !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == c.pod.UID }):
		return nil // A cache is behind, and will say when it has caught up.
	case pods[0].UID != c.pod.UID && problem != nil:
		pods = []*corev1.Pod{c.pod}
	case pods[0].UID != c.pod.UID:
		s.activate(pods[0]) // The first pod of a group decides for all.
		return nil
	}
	if c.unit = s.State.Unit(pods...); c.unit == nil {
		return nil
	}
	if problem == nil {
		status := s.filter(ctx, c)
		if status.IsRejected() {
			problem = errors.New(status.Message())
		} else if !status.IsSuccess() {
			return status.AsError()
		}
	}
	c.unit.Peers = c.unit.Peers || len(classesOfNew(c.volumes)) > 0
	switch {
	case problem != nil:
	case c.assembling:
		problem = s.describeGroup(ctx, c)
	default:
		problem = s.describePod(c)
	}
	if errors.Is(problem, owners.ErrLoading) {
		c.unit = nil
		return nil
	}
	if problem != nil {
		c.unit.Problem = problem.Error()
	}
	return nil
}

// gather returns why the pod cannot be placed at all, or nil.
func (s *Scheduler) gather(c *cycle) (err error) {
	pod := c.pod
	if c.namespace, err = s.namespaces.Get(pod.Namespace); err != nil || !election.NamespaceEnabled(c.namespace.Labels) {
		return fmt.Errorf("namespace %s needs the label %s=true", pod.Namespace, v1alpha1.EnabledLabel)
	}
	if restored := s.Fleet.Restored(pod.Namespace); restored != nil {
		return restored
	}
	c.volumes = s.claimsOf(pod)
	if c.demand, err = s.demandOf(c, pod, c.volumes); err != nil {
		return err
	}
	if ref, member := podgroup.Of(pod); member {
		if c.podGroup, err = s.PodGroups.Get(ref); err != nil {
			return err
		}
		if c.gang, err = translate.Gang(c.podGroup); err != nil {
			return err
		}
	}
	if key := exclusive.Of(pod).Key; key != "" && c.apart == "" && !virtualnode.MayStandIn(key) {
		return fmt.Errorf("its exclusive topology is by %s, which a virtual node must not have: use another label of those nodes", key)
	}
	for i, claim := range c.volumes {
		if claim.isNew() && claim.ties() {
			c.volumes[i].sharedIn = s.sharedIn(c, claim.Name)
		}
	}
	rules, err := election.TopologyOf(pod)
	if err != nil {
		return err
	}
	rules = rules.Over(s.topologies[c.profile.ProfileName()])
	var peers *metav1.LabelSelector
	if rules.NeedPeers() {
		// Listing a cache cannot fail.
		services, _ := s.services.Services(pod.Namespace).List(labels.Everything())
		if peers, err = rules.Peers.Select(pod, services, placement.SharedLabels(pod.Labels)); err != nil {
			return err
		}
	}
	c.forbidden = s.forbiddenTo(c)
	c.demand, c.rules, c.peers, c.effective = c.demand.Under(&rules, pod.Namespace, peers), rules, peers, confined(pod, c.forbidden)
	s.describeTargets(c)
	c.effective.Spec.Affinity = affinity.And(c.effective.Spec.Affinity, rules.AmongTargets(peers, c.levels))
	if c.apart != "" && c.assembling {
		c.effective.Spec.Affinity = affinity.And(c.effective.Spec.Affinity, apartFromOthers(c.roll.Pending, c.apart))
	}
	return nil
}

func (s *Scheduler) demandOf(c *cycle, pod *corev1.Pod, claims []mounted) (*placement.Demand, error) {
	template, err := translate.Template(pod)
	if err != nil {
		return nil, err
	}
	models, err := s.Models.Resolve(pod.Annotations[v1alpha1.AcceleratorsAnnotation], func() (inFleet []string) {
		for _, known := range c.known {
			if !known.KeptFrom(c.namespace.Labels) {
				inFleet = append(inFleet, fleet.ModelsOf([]placement.Target{known.ForPlacement()})...)
			}
		}
		return inFleet
	})
	claimTemplate := func(name string) *resourcev1.ResourceClaimTemplate { return s.Template(pod.Namespace, name) }
	return placement.DemandOf(pod, template, classesOfNew(claims)).Claiming(pod.Spec.ResourceClaims, claimTemplate).Of(models), err
}

// confined hides other namespaces' Targets and some more virtual nodes from spreading, which
// would count each as a domain that stays empty for ever.
func confined(pod *corev1.Pod, hidden []string) *corev1.Pod {
	terms := []corev1.NodeSelectorTerm{
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: v1alpha1.TargetNamespaceLabel, Operator: corev1.NodeSelectorOpDoesNotExist}}},
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: v1alpha1.TargetNamespaceLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Namespace}}}},
	}
	for i := range terms {
		for _, node := range hidden {
			terms[i].MatchFields = append(terms[i].MatchFields, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}})
		}
	}
	shallow := election.ForVirtualNodes(pod)
	shallow.Spec.Affinity = affinity.And(shallow.Spec.Affinity, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}})
	return shallow
}

func (s *Scheduler) describePod(c *cycle) (err error) {
	if c.unit.Demand = c.demand; c.anchor != "" {
		if c.unit.Joins, err = s.describeStarted(c); err != nil {
			return err
		}
	}
	if record := placeholder.RecordOf(c.pod); record != nil {
		c.unit.Origin = &record.From
	}
	policies, entries := s.policiesFor(c.pod.Namespace)
	if claim := c.unit.Members[0].Claim; claim != nil && claim.Released {
		entries = policy.WithSeniority(c.pod, entries)
	}
	pods := []*corev1.Pod{c.pod}
	c.unit.Tiers = policy.Within(policy.Plan(policies, pods, entries, c.labels), s.applyLimits(c, pods, c.unit.Members))
	if group := c.unit.Joins; group != nil && group.Spared == "" &&
		slices.ContainsFunc(c.targets, func(t placement.Target) bool { return t.Node == group.Node && c.unit.IsKeptFrom(&t) }) {
		group.Spared = reason.HeldByPolicy
	}
	return nil
}
