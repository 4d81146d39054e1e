package expose

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// behindEntry has a replica for each letter: Ready, Starting, or Leaving. Each has a node to itself.
func behindEntry(node string, onNodes bool, replicas string) *backend {
	b := &backend{node: node, entry: Entry{OnNodes: onNodes, Lanes: map[string][]int32{"": {1, 2, 3, 4}}}}
	if !onNodes {
		b.entry.Addresses = []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}
	}
	for i, letter := range replicas {
		pod := &corev1.Pod{Status: corev1.PodStatus{HostIP: fmt.Sprint("198.51.100.", i+1)}}
		if letter != 'S' {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		if letter == 'L' {
			pod.DeletionTimestamp = &metav1.Time{}
		}
		b.replicas = append(b.replicas, pod)
	}
	return b
}

func TestSlicesOf(t *testing.T) {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Ports: []corev1.ServicePort{{Port: 80}}}}
	doubtful, pending := behindEntry("b", false, "RR"), behindEntry("b", false, "R")
	doubtful.doubtful, pending.entry.Addresses = true, nil
	for name, c := range map[string]struct {
		a, b *backend
		want map[string]int
	}{
		"by Ready replicas":             {behindEntry("a", false, "RRRS"), behindEntry("b", true, "RL"), map[string]int{"a ready": 3, "b ready": 1}},
		"more replicas than lanes":      {behindEntry("a", false, "RRRRRRRR"), behindEntry("b", true, "RRRRRR"), map[string]int{"a ready": 4, "b ready": 3}},
		"a small share is not lost":     {behindEntry("a", false, "RRRRRRRRRRRR"), behindEntry("b", true, "R"), map[string]int{"a ready": 4, "b ready": 1}},
		"none Ready":                    {behindEntry("a", true, "LL"), behindEntry("b", true, "S"), map[string]int{"a last resort": 1, "b unused": 1}},
		"out of contact":                {behindEntry("a", false, "R"), doubtful, map[string]int{"a ready": 1, "b last resort": 1}},
		"a load balancer is on its way": {behindEntry("a", false, "R"), pending, map[string]int{"a ready": 1}},
	} {
		got, seen := map[string]int{}, sets.New[string]()
		for _, slice := range slicesOf(service, []*backend{c.a, c.b}) {
			for _, endpoint := range slice.Endpoints {
				node, state := slice.Labels[v1alpha1.SourceNodeLabel], "unused"
				if conditions := endpoint.Conditions; *conditions.Ready {
					state = "ready"
				} else if *conditions.Serving && *conditions.Terminating {
					state = "last resort"
				}
				// kube-proxy counts each address and port once.
				if key := fmt.Sprint(node, endpoint.Addresses, *slice.Ports[0].Port); !seen.Has(key) {
					got[node+" "+state]++
					seen.Insert(key)
				}
			}
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
