package preemption

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
)

// enoughChoices is how many nodes with victims are compared, which is also upstream's least.
const enoughChoices = 100

// search looks for one pod's node in a trial.
type search struct {
	*trial
	pod      *corev1.Pod
	requests resources.Amounts
	state    fwk.CycleState
	// turnedDown are the nodes that an extender refuses as they are now.
	turnedDown sets.Set[string]
	// err is the first failure of a plugin.
	err error
}

// find returns the node on which a pod would fit at the least loss, or "".
func (t *trial) find(ctx context.Context, pod *corev1.Pod) (node string, victims []*victim, err error) {
	s := &search{trial: t, pod: pod, requests: resources.RequestsOf(pod), state: framework.NewCycleState(), turnedDown: sets.New[string]()}
	MarkTrial(s.state)
	defer func() {
		if s.turnedDown.Has(node) {
			t.refused.Insert(node)
		}
	}()
	nodes, err := s.openNodes(ctx)
	if err != nil {
		return "", nil, err
	}
	if i := slices.IndexFunc(nodes, func(node fwk.NodeInfo) bool { return s.fits(ctx, node, nil) }); i >= 0 {
		return nodes[i].Node().Name, nil, s.err
	}
	choices := map[string][]*victim{}
	for _, info := range nodes {
		name := info.Node().Name
		if len(choices) == enoughChoices {
			break
		}
		if len(t.candidates[name]) == 0 {
			continue
		}
		if victims, found := t.choose(t.candidates[name], s.lacks(info), func(victims []*victim) bool { return s.fits(ctx, info, victims) }); found {
			choices[name] = victims
		}
	}
	if err := errors.Join(s.err, s.consultExtenders(choices)); err != nil {
		return "", nil, err
	}
	for name, choice := range choices {
		if node == "" || t.byLosses(choice, victims) < 0 {
			node, victims = name, choice
		}
	}
	return node, victims, nil
}

// openNodes returns the nodes that an eviction could open to the pod. Its nominated node comes first.
func (s *search) openNodes(ctx context.Context) ([]fwk.NodeInfo, error) {
	result, status, _ := s.profile.RunPreFilterPlugins(ctx, s.state, s.pod)
	if status.IsRejected() {
		return nil, nil
	}
	all, err := s.snapshot.NodeInfos().List()
	if err := errors.Join(err, status.AsError()); err != nil {
		return nil, err
	}
	var nodes []fwk.NodeInfo
	for _, node := range all {
		name := node.Node().Name
		if !result.AllNodes() && !result.NodeNames.Has(name) || s.profile.RunFilterPlugins(ctx, s.state, s.pod, node).Code() == fwk.UnschedulableAndUnresolvable {
			continue
		}
		if nodes = append(nodes, node); name == s.pod.Status.NominatedNodeName {
			nodes[0], nodes[len(nodes)-1] = node, nodes[0]
		}
	}
	for _, extender := range s.profile.Extenders() {
		if len(nodes) == 0 || !extender.IsInterested(s.pod) {
			continue
		}
		passed, _, hopeless, err := extender.Filter(s.pod, nodes)
		if err != nil && extender.IsIgnorable() {
			continue
		} else if err != nil {
			return nil, err
		}
		s.turnedDown = s.turnedDown.Union(namesOf(nodes).Difference(namesOf(passed)))
		nodes = slices.DeleteFunc(nodes, func(node fwk.NodeInfo) bool { return hopeless[node.Node().Name] != "" })
	}
	return nodes, nil
}

func namesOf(nodes []fwk.NodeInfo) sets.Set[string] {
	names := sets.New[string]()
	for _, node := range nodes {
		names.Insert(node.Node().Name)
	}
	return names
}

// fits reports whether the pod would pass the filters on a node without some victims.
func (s *search) fits(ctx context.Context, node fwk.NodeInfo, victims []*victim) bool {
	if s.turnedDown.Has(node.Node().Name) && !s.freesAsMuch(node.Node().Name, victims) {
		return false
	}
	state := s.state
	if len(victims) > 0 {
		state, node = state.Clone(), node.Snapshot()
	}
	for _, v := range victims {
		info := s.pods[v.uid]
		s.err = errors.Join(s.err, node.RemovePod(klog.FromContext(ctx), info.GetPod()), s.profile.RunPreFilterExtensionRemovePod(ctx, state, s.pod, info, node).AsError())
	}
	status := s.profile.RunFilterPlugins(ctx, state, s.pod, node)
	if s.err == nil && !status.IsRejected() {
		s.err = status.AsError()
	}
	return status.IsSuccess()
}

// freesAsMuch stands in for an extender, which cannot be asked about a node as it would be. It reports whether
// the pods that leave the node have as much of each extended resource as those that come request.
func (s *search) freesAsMuch(node string, victims []*victim) bool {
	freed := elasticquota.Usage{}
	for _, pod := range slices.Concat(s.leaving[node], s.freed) {
		freed.Add(pod.Spec.NodeName, resources.RequestsOf(pod))
	}
	for _, v := range slices.Concat(s.victims, victims) {
		freed.Add(v.node, v.requests)
	}
	for _, place := range slices.Concat(s.plan.places, s.others) {
		freed.Remove(place.Node, place.Requests)
	}
	extended := s.extendedResources()
	return !s.doubted && len(extended) > 0 && !slices.ContainsFunc(extended, func(name corev1.ResourceName) bool { return freed[node][name] < s.requests[name] })
}

func (s *search) extendedResources() []corev1.ResourceName {
	return slices.DeleteFunc(s.requests.Names(), func(name corev1.ResourceName) bool { return !v1helper.IsExtendedResourceName(name) })
}

// lacks returns the resources that the pod competes for on a node. If it shows no shortage, any of them may be the cause.
func (s *search) lacks(node fwk.NodeInfo) (names []corev1.ResourceName) {
	for _, short := range noderesources.Fits(s.pod, node, nil, noderesources.ResourceRequestsOptions{EnablePodLevelResources: true}) {
		if s.requests[short.ResourceName] > 0 {
			names = append(names, short.ResourceName)
		}
	}
	if s.turnedDown.Has(node.Node().Name) {
		names = append(names, s.extendedResources()...)
	}
	if len(names) == 0 {
		return s.requests.Names()
	}
	return names
}

// consultExtenders drops the choices that an extender with a preemptVerb refuses, or for which it wants other victims.
func (s *search) consultExtenders(choices map[string][]*victim) error {
	for _, extender := range s.profile.Extenders() {
		if len(choices) == 0 || !extender.SupportsPreemption() || !extender.IsInterested(s.pod) {
			continue
		}
		proposed := map[string]*extenderv1.Victims{}
		for node, victims := range choices {
			proposed[node] = &extenderv1.Victims{}
			for _, v := range victims {
				proposed[node].Pods = append(proposed[node].Pods, s.pods[v.uid].GetPod())
			}
		}
		accepted, err := extender.ProcessPreemption(s.pod, proposed, s.snapshot.NodeInfos())
		if err != nil && extender.IsIgnorable() {
			continue
		} else if err != nil {
			return err
		}
		for node, victims := range choices {
			if accepted[node] == nil || slices.ContainsFunc(accepted[node].Pods, func(pod *corev1.Pod) bool {
				return !slices.ContainsFunc(victims, func(v *victim) bool { return v.uid == pod.UID })
			}) {
				delete(choices, node)
			}
		}
	}
	return nil
}
