package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Line is where a pod stands among those that wait for the same kind of node.
type Line struct {
	// Position counts from 1, by priority and then age.
	Position int `json:"position"`
	Length   int `json:"length"`
	// Namespace is set if only that one's pods could be counted.
	Namespace string `json:"namespace,omitempty"`
}

func (l *Line) String() string {
	among := "pods"
	if l.Namespace != "" {
		among += " of namespace " + l.Namespace
	}
	return fmt.Sprintf("It is number %d of the %d %s that wait for this kind of node.", l.Position, l.Length, among)
}

// lineOf returns nil for a pod that is in no line, or a user who may list no pods.
func (c *Cluster) lineOf(ctx context.Context, pod *corev1.Pod) *Line {
	for _, namespace := range []string{metav1.NamespaceAll, pod.Namespace} {
		var unbound corev1.PodList
		if c.List(ctx, &unbound, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": ""}) == nil {
			return placeInLine(pod, unbound.Items, namespace)
		}
	}
	return nil
}

func placeInLine(pod *corev1.Pod, others []corev1.Pod, namespace string) *Line {
	lineOf := func(pod *corev1.Pod) string { return ptr.Deref(protocol.ExplanationOf(pod), reason.Explanation{}).Line }
	own := lineOf(pod)
	if own == "" {
		return nil
	}
	line := &Line{Position: 1, Length: 1, Namespace: namespace}
	key, grouped := group.Of(pod)
	for i := range others {
		other := &others[i]
		// The members of a group do not wait behind each other.
		if other.UID == pod.UID || grouped && key.Has(other) || !protocol.Pending(other) || lineOf(other) != own {
			continue
		}
		if line.Length++; placement.RankOf(other).Compare(placement.RankOf(pod)) < 0 {
			line.Position++
		}
	}
	return line
}
