package cli

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleetsummary"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
)

// unbound selects the pods that may be waiting.
const unbound = "spec.nodeName="

// Line is where a pod stands among those that wait for the same kind of node.
type Line struct {
	// Position counts from 1, by priority and then age.
	Position int `json:"position"`
	Length   int `json:"length"`
	// OthersAhead is how many of the pods before it are of other namespaces.
	OthersAhead int `json:"othersAhead,omitempty"`
	// AtMost says that Position and OthersAhead may be less.
	AtMost bool `json:"atMost,omitempty"`
	// Namespace is set if only that one's pods could be counted.
	Namespace string `json:"namespace,omitempty"`
}

func (l *Line) String() string {
	among, atMost := "pods", ""
	if l.Namespace != "" {
		among += " of namespace " + l.Namespace
	}
	if l.AtMost {
		atMost = "at most "
	}
	words := fmt.Sprintf("It is %snumber %d of the %d %s that wait for this kind of node.", atMost, l.Position, l.Length, among)
	if l.OthersAhead > 0 {
		words += fmt.Sprintf(" Pods of other namespaces ahead of it: %s%d.", atMost, l.OthersAhead)
	}
	return words
}

// backlog is the unbound proxy pods that a user can see.
type backlog struct {
	pods []*corev1.Pod
	// namespace is set if they are only that one's. Its summary, unless that is nil, then counts the rest.
	namespace string
	summary   *v1alpha1.FleetSummary
}

// backlogFor reads as much as the user may of what bears on a namespace, or on all for "".
func (c *Cluster) backlogFor(ctx context.Context, namespace string) (b backlog, err error) {
	if b.pods, err = c.selectProxyPods(ctx, metav1.NamespaceAll, unbound); !apierrors.IsForbidden(err) {
		return b, err
	}
	if namespace == metav1.NamespaceAll {
		return b, fmt.Errorf("%w; choose a namespace of yours with --namespace", err)
	}
	if summary, err := c.fleetSummary(ctx, namespace); err == nil {
		b.summary = summary
	}
	b.namespace = namespace
	b.pods, err = c.selectProxyPods(ctx, namespace, unbound)
	return b, err
}

// linesFor returns nothing to a user who may list no pods.
func (c *Cluster) linesFor(ctx context.Context, namespace string) map[types.UID]*Line {
	b, err := c.backlogFor(ctx, namespace)
	if err != nil {
		return nil
	}
	return b.lines()
}

// lines says where each pod stands that is in one. It puts the pods in order.
func (b *backlog) lines() map[types.UID]*Line {
	slices.SortFunc(b.pods, func(x, y *corev1.Pod) int { return placement.RankOf(x).Compare(placement.RankOf(y)) })
	byLine := map[string][]*corev1.Pod{}
	for _, pod := range b.pods {
		if line := fleetsummary.LineOf(pod); line != "" {
			byLine[line] = append(byLine[line], pod)
		}
	}
	shared := map[string]*v1alpha1.LineSummary{}
	if b.summary != nil {
		for i, line := range b.summary.Status.Lines {
			shared[line.Line] = &b.summary.Status.Lines[i]
		}
	}
	lines := map[types.UID]*Line{}
	for name, pods := range byLine {
		for i, line := range placesIn(pods) {
			if others := shared[name]; others != nil {
				ahead, exact := fleetsummary.OthersAhead(others, placement.RankOf(pods[i]))
				line.Position, line.Length, line.OthersAhead, line.AtMost = line.Position+ahead, line.Length+int(others.Others), ahead, !exact
			}
			if b.summary == nil {
				line.Namespace = b.namespace
			}
			lines[pods[i].UID] = line
		}
	}
	return lines
}

// placesIn takes the pods of one line, in order. The members of a group do not wait behind each other.
func placesIn(pods []*corev1.Pod) []*Line {
	lines, groups := make([]*Line, len(pods)), make([]group.Key, len(pods))
	members, neighbours := map[group.Key]int{}, map[string]int{}
	for i, pod := range pods {
		lines[i] = &Line{Position: 1 + i, Length: len(pods), OthersAhead: i - neighbours[pod.Namespace]}
		neighbours[pod.Namespace]++
		if key, member := group.Of(pod); member {
			lines[i].Position -= members[key]
			groups[i], members[key] = key, members[key]+1
		}
	}
	for i, key := range groups {
		lines[i].Length -= max(members[key]-1, 0)
	}
	return lines
}
