package cli

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleetsummary"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Fleet is the report of `status`.
type Fleet struct {
	// Namespace is set if the report has only that one's targets, policies and pods.
	Namespace string        `json:"namespace,omitempty"`
	Targets   []TargetState `json:"targets"`
	Policies  []PolicyState `json:"policies,omitempty"`
	// Unplaced is the number of pods that wait, and are in no target.
	Unplaced int `json:"unplaced"`
}

// TargetState is one target at a glance.
type TargetState struct {
	Name              string              `json:"name"`
	Node              string              `json:"node"`
	Ready             bool                `json:"ready"`
	Reason            string              `json:"reason"`
	Message           string              `json:"message"`
	Cordoned          bool                `json:"cordoned,omitempty"`
	RoundTrip         *metav1.Duration    `json:"roundTrip,omitempty"`
	KubernetesVersion string              `json:"kubernetesVersion,omitempty"`
	AgentVersion      string              `json:"agentVersion,omitempty"`
	Free              corev1.ResourceList `json:"free,omitempty"`
	Total             corev1.ResourceList `json:"total,omitempty"`
	PoolsAtZero       []string            `json:"poolsAtZero,omitempty"`
	Running           int                 `json:"running"`
	Waiting           int                 `json:"waiting"`
	SilentSince       *metav1.Time        `json:"silentSince,omitempty"`
	// These are only in the report of one namespace.
	Disallowed bool              `json:"disallowed,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
}

// Status describes the targets of a source, and needs no other cluster. A user who may not see all of them is told of a namespace's.
func (c *Cluster) Status(ctx context.Context, namespace string) (*Fleet, error) {
	fleet, err := c.wholeStatus(ctx)
	if apierrors.IsForbidden(err) {
		return c.namespaceStatus(ctx, namespace)
	}
	return fleet, err
}

func (c *Cluster) wholeStatus(ctx context.Context) (*Fleet, error) {
	targets, err := c.targets(ctx, "")
	if err != nil {
		return nil, err
	}
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes, client.HasLabels{v1alpha1.VirtualNodeLabel}); err != nil {
		return nil, err
	}
	pods, err := c.proxyPods(ctx, "")
	if err != nil {
		return nil, err
	}
	fleet := fleetOf(targets, nodes.Items, pods)
	fleet.Policies, err = c.clusterPolicies(ctx)
	return fleet, err
}

func fleetOf(targets []declared.Target, nodes []corev1.Node, pods []*corev1.Pod) *Fleet {
	fleet, byNode := &Fleet{Targets: make([]TargetState, len(targets))}, map[string]*TargetState{}
	for i, t := range targets {
		ready := readyOf(t)
		fleet.Targets[i] = TargetState{
			Name: t.String(), Node: t.Status.NodeName, Ready: ready.Status == metav1.ConditionTrue, Reason: ready.Reason, Message: ready.Message,
			RoundTrip: t.Status.RoundTrip, AgentVersion: t.Status.AgentVersion, PoolsAtZero: t.Status.PoolsAtZero,
		}
		byNode[t.Status.NodeName] = &fleet.Targets[i]
	}
	for _, node := range nodes {
		if t := byNode[node.Name]; t != nil {
			t.Cordoned, t.KubernetesVersion, t.Free, t.Total = node.Spec.Unschedulable, node.Status.NodeInfo.KubeletVersion, node.Status.Allocatable, node.Status.Capacity
			t.SilentSince = fleetsummary.SilentSince(&node)
		}
	}
	fleet.count(pods)
	return fleet
}

func (f *Fleet) count(pods []*corev1.Pod) {
	byNode := map[string]*TargetState{}
	for i := range f.Targets {
		byNode[f.Targets[i].Node] = &f.Targets[i]
	}
	for _, pod := range pods {
		var t *TargetState
		if claim := protocol.ClaimOf(pod); claim != nil {
			t = byNode[claim.Node]
		}
		switch {
		case podstatus.Terminal(&pod.Status):
		case t == nil:
			f.Unplaced++
		case pod.Spec.NodeName == "":
			t.Waiting++
		case f.Namespace != "":
			t.Running++
		default:
			t.Running++
			t.Free = quota.SubtractWithNonNegativeResult(t.Free, quota.Add(
				resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}))
		}
	}
}

// Print implements Report.
func (f *Fleet) Print(t *Terminal) {
	switch {
	case len(f.Targets) == 0 && f.Namespace != "":
		t.printf("Namespace %s may use no target. Ask your platform team for one.", f.Namespace)
	case len(f.Targets) == 0:
		t.printf("This source has no targets. Add one with `kubectl outrigger join CONTEXT`.")
	case f.Namespace != "":
		t.printf("The targets of namespace %s, and its pods in them:", f.Namespace)
		f.printOwnTargets(t)
	default:
		f.printTargets(t)
	}
	if len(f.Policies) > 0 {
		t.line()
		f.printPolicies(t)
	}
	for i, note := range f.notes() {
		if i == 0 {
			t.line()
		}
		t.printf("%s", note)
	}
}

func (f *Fleet) printTargets(t *Terminal) {
	header := []string{"TARGET", "STATUS", "RTT", "CPU FREE", "MEMORY FREE", "GPU FREE", "RUNNING", "WAITING", "POOLS AT ZERO"}
	if t.Format == "wide" {
		header = append(header, "NODE", "KUBERNETES", "AGENT")
	}
	rows := [][]cell{row(header...)}
	for _, target := range f.Targets {
		roundTrip := "-"
		if target.Ready && target.RoundTrip != nil {
			roundTrip = target.RoundTrip.Duration.String()
		}
		if !target.Ready {
			target.Total = nil // What it last said may no longer hold.
		}
		cells := slices.Concat(
			[]cell{{text: target.Name}, target.status(), {text: roundTrip}},
			[]cell{target.gauge(1, "", corev1.ResourceCPU), target.gauge(1<<30, "Gi", corev1.ResourceMemory), target.gauge(1, "", target.gpus()...)},
			row(fmt.Sprint(target.Running), fmt.Sprint(target.Waiting), strings.Join(target.PoolsAtZero, ", "), target.Node, target.KubernetesVersion, target.AgentVersion),
		)
		rows = append(rows, cells[:len(header)])
	}
	t.table(rows)
}

func (f *Fleet) notes() (notes []string) {
	for _, target := range f.Targets {
		if note := target.note(); note != "" {
			notes = append(notes, target.Name+": "+note)
		}
	}
	for _, policy := range f.Policies {
		if policy.Problem != "" {
			notes = append(notes, "ClusterPlacementPolicy "+policy.Name+": "+policy.Problem)
		}
	}
	if f.Unplaced > 0 {
		notes = append(notes, fmt.Sprintf("Pods in no target: %d. `kubectl outrigger queue` lists what waits, and `kubectl outrigger explain POD` says why.", f.Unplaced))
	}
	return notes
}

func (s *TargetState) status() cell {
	switch {
	case !s.Ready:
		return cell{red, s.Reason}
	case s.Disallowed:
		return cell{yellow, "Disallowed"}
	case s.Cordoned:
		return cell{yellow, "Cordoned"}
	default:
		return cell{green, "Ready"}
	}
}

func (s *TargetState) gpus() []corev1.ResourceName {
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.Total)), func(name corev1.ResourceName) bool {
		return !names.IsGPU(name)
	})
}

// gauge shows how much of some resources is free, as a bar that empties.
func (s *TargetState) gauge(unit float64, suffix string, resources ...corev1.ResourceName) cell {
	const width = 5
	var free, total float64
	for _, name := range resources {
		free += s.Free.Name(name, resource.DecimalSI).AsApproximateFloat64() / unit
		total += s.Total.Name(name, resource.DecimalSI).AsApproximateFloat64() / unit
	}
	if total <= 0 {
		return cell{text: "-"}
	}
	filled := min(max(int(math.Ceil(width*free/total)), 0), width)
	gauge := cell{text: strings.Repeat("█", filled) + strings.Repeat("░", width-filled) + fmt.Sprintf(" %.0f/%.0f%s", math.Floor(free), math.Floor(total), suffix)}
	if filled <= 1 {
		gauge.colour = yellow
	}
	return gauge
}
