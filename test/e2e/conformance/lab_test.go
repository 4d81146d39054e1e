package conformance

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// startLab starts a source and a target whose only node is real, and has the specs' images.
func startLab(t *testing.T) *lab.Lab {
	l := fixture.Start(t, lab.Options{
		Targets:  1,
		SkipJoin: true,
		TargetValues: lab.Values{"target": lab.Values{
			"createNamespaces": true,
			"copyClasses":      lab.Values{"maxPriority": scheduling.HighestUserDefinablePriority, "runtimeClasses": true},
		}},
	})
	ctx, target := t.Context(), l.Targets[0]
	for _, cluster := range l.Clusters() {
		simulated := metav1.ListOptions{LabelSelector: lab.PoolLabel + "=" + lab.CPU.Pool}
		must(t, cluster.Clientset.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, simulated))
	}
	node, err := realnode.AddWith(ctx, target, realnode.Options{
		Untainted:     true,
		HostPorts:     true,
		Overlay:       true,
		SyncFrequency: 10 * time.Second,
		ClusterDNS:    "172.30.0.10", // nothing answers there
	})
	must(t, err)
	importImages(t, node)
	addTwin(t, l.Source, node)
	// One spec creates its critical pod there.
	for cluster, labels := range map[*lab.Cluster][]string{l.Source: {v1alpha1.EnabledLabel, v1alpha1.ElectAllLabel}, target: {v1alpha1.EnabledLabel}} {
		for _, label := range labels {
			patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "true"}}}`, label)
			_, err := cluster.Clientset.CoreV1().Namespaces().Patch(ctx, metav1.NamespaceSystem, types.MergePatchType, patch, metav1.PatchOptions{})
			must(t, err)
		}
	}
	must(t, l.Join(ctx, target))
	mirrorNodeEdits(t, l.Source, node)
	for _, cluster := range l.Clusters() {
		routeWebhooks(t, cluster, node)
	}
	return l
}
