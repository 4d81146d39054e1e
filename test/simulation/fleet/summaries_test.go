package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// tells returns a condition on what a namespace is told of the first target.
func (w *world) tells(namespace string, holds func(v1alpha1.TargetSummary) bool) func() bool {
	return func() bool {
		summary, exists := apiserver.Get(w.source.Cluster, &v1alpha1.FleetSummary{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v1alpha1.FleetSummaryName}})
		return exists && len(summary.Status.Targets) > 0 && holds(summary.Status.Targets[0])
	}
}

func TestIdleNamespacesCostNextToNoWrites(t *testing.T) {
	each(t, 2, func(w *world) {
		var writes int
		w.observe = func(change apiserver.Change) {
			if _, ok := change.After.(*v1alpha1.FleetSummary); ok {
				writes++
			}
		}
		var idle []string
		for i := range 1000 {
			idle = append(idle, fmt.Sprint("idle-", i))
			apiserver.Create(w.source.Cluster, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: idle[i], Labels: map[string]string{v1alpha1.EnabledLabel: "true"}}})
		}
		allAreToldReady := func() bool {
			return !slices.ContainsFunc(idle, func(name string) bool {
				return !w.tells(name, func(t v1alpha1.TargetSummary) bool { return t.Ready && t.SilentSince == nil })()
			})
		}
		w.until(2*time.Minute, "each has its summary", allAreToldReady)

		w.Log("Pods that come and go, and a new leader, change none")
		writes = 0
		w.withNodes(1)
		w.source.submit(job{pods: 1, only: w.targets[0].Name})
		w.source.submit(job{pods: 30, duration: 10 * time.Second})
		w.pass(time.Minute)
		w.source.lead()
		if w.pass(time.Minute); writes > 0 {
			w.Fatalf("%d writes", writes)
		}

		w.Log("A namespace that has pods hears of an outage first")
		w.targets[0].silent.Store(true)
		w.until(time.Minute, "it is told of the silence", w.tells(namespace, func(t v1alpha1.TargetSummary) bool { return t.SilentSince != nil }))
		w.targets[0].silent.Store(false)
		w.until(5*time.Minute, "all are told that it is back", allAreToldReady)
		if w.Logf("an outage of a minute cost %d writes", writes); writes > 250 {
			w.Error("that is too many")
		}

		w.Log("A namespace that is no longer enabled loses its summary")
		first, _ := apiserver.Get(w.source.Cluster, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: idle[0]}})
		apiserver.Edit(w.source.Cluster, first, func(n *corev1.Namespace) { n.Labels = nil })
		w.until(10*time.Second, "it is gone", func() bool { return !w.tells(idle[0], func(v1alpha1.TargetSummary) bool { return true })() })
	})
}
