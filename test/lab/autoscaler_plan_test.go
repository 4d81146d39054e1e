package lab

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type podOption func(*corev1.Pod)

// waitingPod is a pod that its scheduler has found Unschedulable.
func waitingPod(name string, options ...podOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "image"}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

func asks(name corev1.ResourceName, quantity string) podOption {
	return func(pod *corev1.Pod) {
		list := corev1.ResourceList{name: resource.MustParse(quantity)}
		pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: list, Limits: list}
	}
}

func boundTo(node string) podOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeName = node }
}

func alone(pod *corev1.Pod) {
	pod.Labels = map[string]string{"app": "loner"}
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		}},
	}}
}

func autoscaledNode(name string, taints ...corev1.Taint) *corev1.Node {
	node := GPU.node(name, "region")
	node.Annotations[autoscaledAnnotation] = "true"
	node.Spec.Taints = taints
	return node
}

func describePlan(plan scalePlan) []string {
	var lines []string
	for _, add := range plan.additions {
		var names []string
		for _, pod := range add.pods {
			names = append(names, pod.Name)
		}
		lines = append(lines, fmt.Sprintf("grow %s to %d for %v", add.pool.Shape.Pool, add.size, names))
	}
	for _, r := range plan.refusals {
		lines = append(lines, fmt.Sprintf("refuse %s: %s", r.pod.Name, r.reason))
	}
	for _, name := range plan.unneeded {
		lines = append(lines, "unneeded "+name)
	}
	return lines
}

func TestDecide(t *testing.T) {
	type (
		pods  = []*corev1.Pod
		nodes = []*corev1.Node
	)
	now := time.Now()
	gpu := asks(ResourceGPU, "1")
	tainted := GPU
	tainted.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}

	tests := map[string]struct {
		in   scaleInput
		want []string
	}{
		"grows from zero": {
			in:   scaleInput{nodes: nodes{CPU.node("cpu", "region")}, pods: pods{waitingPod("a", gpu)}},
			want: []string{"grow gpu to 1 for [a]"},
		},
		"packs pods onto as few nodes as hold them": {
			in:   scaleInput{pods: pods{waitingPod("a", asks("cpu", "5")), waitingPod("b", asks("cpu", "5")), waitingPod("c", asks("cpu", "3"))}},
			want: []string{"grow gpu to 1 for [a c]", "grow gpu to 2 for [b]"},
		},
		"counts a node that is on its way": {
			in:   scaleInput{ordered: nodes{autoscaledNode("n")}, pods: pods{waitingPod("a", gpu), waitingPod("b", gpu)}},
			want: []string{"grow gpu to 2 for [b]"},
		},
		"counts and keeps a node that is starting": {
			in: scaleInput{
				nodes: nodes{autoscaledNode("n", corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})},
				pods:  pods{waitingPod("a", gpu)},
			},
		},
		"ignores a young pod": {
			in: scaleInput{pods: pods{waitingPod("a", gpu)}, firstSeen: map[types.UID]time.Time{"a": now.Add(-time.Second / 2)}},
		},
		"ignores pods that are gated, nominated or deleted": {
			in: scaleInput{pods: pods{
				waitingPod("a", gpu, func(p *corev1.Pod) { p.Status.Conditions[0].Reason = corev1.PodReasonSchedulingGated }),
				waitingPod("b", gpu, func(p *corev1.Pod) { p.Status.NominatedNodeName = "n" }),
				waitingPod("c", gpu, func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now} }),
			}},
		},
		"refuses a pod that is larger than a node": {
			in:   scaleInput{pods: pods{waitingPod("a", asks(ResourceGPU, "8"))}},
			want: []string{"refuse a: 1 Insufficient nvidia.com/gpu"},
		},
		"refuses a selector that no pool matches": {
			in:   scaleInput{pods: pods{waitingPod("a", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"disk": "ssd"} })}},
			want: []string{"refuse a: 1 node(s) didn't match Pod's node affinity/selector"},
		},
		"grows a tainted pool only for a pod that tolerates it": {
			in: scaleInput{pools: []Pool{{Shape: tainted, Max: 5}}, pods: pods{
				waitingPod("a", gpu),
				waitingPod("b", gpu, func(p *corev1.Pod) {
					p.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
				}),
			}},
			want: []string{"grow gpu to 1 for [b]", "refuse a: 1 node(s) had untolerated taint(s)"},
		},
		"stops at the pool's maximum": {
			in:   scaleInput{pools: []Pool{{Shape: GPU, Max: 1}}, pods: pods{waitingPod("a", gpu), waitingPod("b", gpu)}},
			want: []string{"grow gpu to 1 for [a]", "refuse b: 1 max node group size reached"},
		},
		"leaves a pool alone during its backoff": {
			in:   scaleInput{backedOff: map[string]time.Time{"gpu": now.Add(time.Second)}, pods: pods{waitingPod("a", gpu)}},
			want: []string{"refuse a: 1 in backoff after failed scale-up"},
		},
		"tries again after the backoff": {
			in:   scaleInput{backedOff: map[string]time.Time{"gpu": now}, pods: pods{waitingPod("a", gpu)}},
			want: []string{"grow gpu to 1 for [a]"},
		},
		"takes the first pool that fits": {
			in: scaleInput{
				pools: []Pool{{Shape: CPU, Max: 5}, {Shape: GPU, Max: 5}},
				pods:  pods{waitingPod("a", asks("cpu", "1")), waitingPod("b", gpu)},
			},
			want: []string{"grow cpu to 1 for [a]", "grow gpu to 1 for [b]"},
		},
		"grows when anti-affinity rules out the room that there is": {
			in: scaleInput{
				nodes: nodes{CPU.node("cpu", "region")},
				pods:  pods{waitingPod("a", alone, boundTo("cpu")), waitingPod("b", alone), waitingPod("c", alone)},
			},
			want: []string{"grow gpu to 1 for [b]", "grow gpu to 2 for [c]"},
		},
		"gives up only its own nodes, and only those without work": {
			in: scaleInput{
				nodes: nodes{GPU.node("manual", "region"), autoscaledNode("busy"), autoscaledNode("done"), autoscaledNode("daemon")},
				pods: pods{
					waitingPod("a", boundTo("busy")),
					waitingPod("b", boundTo("done"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }),
					waitingPod("c", boundTo("daemon"), func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet"}} }),
				},
			},
			want: []string{"unneeded done", "unneeded daemon"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			in := test.in
			in.now, in.minPodAge = now, time.Second
			if in.pools == nil {
				in.pools = []Pool{{Shape: GPU, Max: 5}}
			}
			if diff := cmp.Diff(test.want, describePlan(decide(in))); diff != "" {
				t.Errorf("plan (-want +got):\n%s", diff)
			}
		})
	}
}
