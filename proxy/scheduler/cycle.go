package scheduler

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/election"
	"outrigger.dev/outrigger/proxy/gang"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/policy"
	"outrigger.dev/outrigger/proxy/topology"
	"outrigger.dev/outrigger/proxy/volume"
)

// cycle is the plugin's state for one attempt to place a pod.
type cycle struct {
	// pod is as it is stored, and effective as upstream's plugins should see it.
	pod, effective *corev1.Pod
	began          time.Time
	// problem is why the pod cannot be placed at all, or nil.
	problem error

	demand  *placement.Demand
	targets []placement.Target
	nodes   policy.Nodes
	// volumes are the pod's claims that are, or will be, in one target.
	volumes []*corev1.PersistentVolumeClaim
	// group is the pod's PodGroup, if any, and gang what a target is told of it.
	group podgroup.Group
	gang  *v1alpha1.Gang

	// PreFilter sets one of these: the second for a pod whose gang has yet to start.
	assessment *placement.Assessment
	forming    bool
	// together is set for a pod that must stay with its peers.
	together bool
	// staged is set when some targets come before others.
	staged bool
}

// Clone shares the state, which filters only read.
func (c *cycle) Clone() fwk.StateData { return c }

// cycleIn cannot fail, because every cycle begins in schedulePod.
func cycleIn(state fwk.CycleState) *cycle {
	data, _ := state.Read(pluginName)
	return data.(*cycle)
}

// begin gathers, from memory, all that depends on the pod and not on its progress.
func (s *Scheduler) begin(pod *corev1.Pod, profile string, nodes []fwk.NodeInfo) *cycle {
	// The queue's copy can lack a hint that has just been set.
	if latest, err := s.pods.Pods(pod.Namespace).Get(pod.Name); err == nil && latest.UID == pod.UID {
		pod = latest
	}
	c := &cycle{pod: pod, effective: confined(pod), began: time.Now()}
	c.problem = s.gather(c, s.topologies[profile], nodes)
	if _, known := c.nodes[pod.Status.NominatedNodeName]; !known {
		c.effective.Status.NominatedNodeName = "" // Upstream takes a missing node for an error.
	}
	return c
}

func (s *Scheduler) gather(c *cycle, profileRules topology.Rules, nodes []fwk.NodeInfo) (err error) {
	pod := c.pod
	if namespace, err := s.namespaces.Get(pod.Namespace); err != nil || !election.NamespaceEnabled(namespace.Labels) {
		return fmt.Errorf("namespace %s needs the label %s=true", pod.Namespace, v1alpha1.EnabledLabel)
	}
	if restored := s.Fleet.Restored(pod.Namespace); restored != nil {
		return restored
	}
	if c.demand, err = demandOf(pod); err != nil {
		return err
	}
	if ref, member := podgroup.Of(pod); member {
		if c.group, err = s.Groups.Get(ref); err != nil {
			return err
		}
		if c.gang, err = gang.Copy(c.group); err != nil {
			return err
		}
	}
	for _, name := range volume.ClaimNames(pod) {
		if claim, err := s.claims.PersistentVolumeClaims(pod.Namespace).Get(name); err == nil && !tie.Shared(claim) {
			c.volumes = append(c.volumes, claim)
		}
	}
	rules, err := election.TopologyOf(pod)
	if err != nil {
		return err
	}
	rules = rules.Over(profileRules)
	var peers *metav1.LabelSelector
	if rules.NeedPeers() {
		// Listing a cache cannot fail.
		services, _ := s.services.Services(pod.Namespace).List(labels.Everything())
		if peers, err = rules.Peers.Select(pod, services, placement.SharedLabels(pod.Labels)); err != nil {
			return err
		}
	}
	c.together = len(rules.Together) > 0
	levels := s.describeTargets(c, nodes, &rules, peers)
	c.effective.Spec.Affinity = affinity.And(c.effective.Spec.Affinity, rules.AmongTargets(peers, levels))
	return nil
}

// confined hides other namespaces' Targets from spreading, which would count
// each as a domain that stays empty for ever.
func confined(pod *corev1.Pod) *corev1.Pod {
	shallow := *pod
	shallow.Spec.Affinity = affinity.And(pod.Spec.Affinity, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: v1alpha1.TargetNamespaceLabel, Operator: corev1.NodeSelectorOpDoesNotExist}}},
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: v1alpha1.TargetNamespaceLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Namespace}}}},
		}},
	}})
	return &shallow
}

// stagesFor returns the order of places for a pod or a gang, or nil for any order.
// Waiting says that the pod has a candidate.
func (s *Scheduler) stagesFor(c *cycle, waiting bool, pods ...*corev1.Pod) []placement.Stage {
	policies := s.Policies.In(c.pod.Namespace)
	if len(policies) == 0 {
		return nil
	}
	entries := s.Ledger.In(c.pod.Namespace)
	if waiting {
		entries = policy.WithSeniority(c.pod, entries)
	}
	return policy.Plan(policies, pods, entries, c.nodes)
}
