package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/follow/devices"
	"outrigger.dev/outrigger/proxy/state/podcache"
	"outrigger.dev/outrigger/proxy/virtualnode/bystander"
)

// checkNeighbours names the harm that virtual nodes do to objects which did not opt in, and that
// the proxy could not prevent.
func (c *Cluster) checkNeighbours(ctx context.Context) []Check {
	var nodes corev1.NodeList
	var services corev1.ServiceList
	var pods corev1.PodList
	err := errors.Join(c.List(ctx, &nodes, client.HasLabels{v1alpha1.VirtualNodeLabel}), c.List(ctx, &services),
		c.List(ctx, &pods, client.MatchingFields{"status.phase": string(corev1.PodPending)}))
	if err != nil {
		return []Check{skipped("%v", err).named("local pods, hints")}
	}
	var standIns resourcev1.ResourceClaimList
	if err := c.List(ctx, &standIns, client.HasLabels{devices.StandInLabel}); err != nil && !meta.IsNoMatchError(err) {
		return []Check{skipped("%v", err).named("local pods, hints")}
	}
	return slices.Concat(judgeLocalPods(nodes.Items, pods.Items), judgeStandIns(standIns.Items, pods.Items), judgeHints(nodes.Items, services.Items))
}

// judgeStandIns finds the local pods that wait for a ResourceClaim whose name a stand-in has taken.
func judgeStandIns(standIns []resourcev1.ResourceClaim, pending []corev1.Pod) []Check {
	var stuck []string
	for _, claim := range standIns {
		named := func(used corev1.PodResourceClaim) bool { return ptr.Deref(used.ResourceClaimName, "") == claim.Name }
		for _, pod := range pending {
			if pod.Namespace == claim.Namespace && !election.Elected(&pod) && slices.ContainsFunc(pod.Spec.ResourceClaims, named) {
				stuck = append(stuck, "pod "+client.ObjectKeyFromObject(&pod).String()+" names ResourceClaim "+claim.Name+", which only stands in for a target's")
			}
		}
	}
	return warnings("local pods", "delete that ResourceClaim, and create your own", stuck)
}

// judgeLocalPods finds those that were created before the join, or while the proxy was down.
func judgeLocalPods(virtual []corev1.Node, pending []corev1.Pod) []Check {
	var stuck []string
	for _, pod := range pending {
		if len(virtual) == 0 || election.Elected(&pod) || podcache.IsDaemon(&pod) {
			continue
		}
		name, mended := "pod "+client.ObjectKeyFromObject(&pod).String(), pod.DeepCopy()
		bystander.KeepAway(mended)
		switch {
		case slices.ContainsFunc(virtual, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName }):
			stuck = append(stuck, name+" is on "+pod.Spec.NodeName+", and did not opt in")
		case pod.Spec.NodeName == "" && !equality.Semantic.DeepEqual(pod.Spec, mended.Spec):
			stuck = append(stuck, name+" waits, and takes virtual nodes for real ones")
		}
	}
	return warnings("local pods", "delete it: its successor is kept away from virtual nodes, unless it names one", stuck)
}

// judgeHints finds the Services that are routed by the zones' shares of all Ready nodes' CPUs.
func judgeHints(virtual []corev1.Node, services []corev1.Service) []Check {
	var hinted []string
	for _, service := range services {
		mode := cmp.Or(service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints], service.Annotations[corev1.AnnotationTopologyMode])
		if len(virtual) > 0 && strings.EqualFold(mode, "auto") {
			hinted = append(hinted, "Service "+client.ObjectKeyFromObject(&service).String()+" has topology-mode Auto, whose hints virtual nodes skew or turn off")
		}
	}
	return warnings("hints", "remove that annotation, and set spec.trafficDistribution: PreferClose, which counts no nodes", hinted)
}
