package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// measureSummary watches the summary of a large cluster, whose pods and nodes keep changing.
func measureSummary(ctx context.Context, r *rig) error {
	target := r.Targets[0]
	// So many heartbeats would take the whole machine, and without them this would taint every node.
	if err := target.Kill(lab.ControllerManager); err != nil {
		return err
	}
	err := inParallel(ctx, r.nodes, func(ctx context.Context, i int) error {
		return errors.Join(r.addCloudNode(ctx, i), r.occupy(ctx, i))
	})
	if err != nil {
		return err
	}
	summary := &v1alpha1.ClusterSummary{}
	err = lab.WaitFor(ctx, "the summary", func(ctx context.Context) error {
		if err := target.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterSummaryName}, summary); err != nil {
			return err
		}
		return fixture.Want(int(summary.Status.Nodes) >= r.nodes+nodesPerTarget, "it counts %d nodes", summary.Status.Nodes)
	})
	if err != nil {
		return err
	}

	changes, err := target.Client.Watch(ctx, &v1alpha1.ClusterSummaryList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: summary.ResourceVersion}})
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	var gaps, sizes series
	watching.Go(func() {
		var last time.Time
		for change := range changes.ResultChan() {
			if now := time.Now(); change.Type == watch.Modified {
				encoded, _ := json.Marshal(change.Object) // API types always encode.
				if sizes = append(sizes, float64(len(encoded))/1000); !last.IsZero() {
					gaps = append(gaps, now.Sub(last).Seconds())
				}
				last = now
			}
		}
	})
	cpu, err := r.cpuDuring(func() error { return r.churn(ctx) })
	changes.Stop()
	if watching.Wait(); err != nil {
		return err
	}
	if len(gaps) < 2 {
		return fmt.Errorf("the summary was written only %d times in %s", len(sizes), cpu.over)
	}
	r.check(fmt.Sprintf("The largest summary of %d nodes, KB", r.nodes), series{slices.Max(sizes)}, atMost(256))
	r.check("The shortest time between two writes of it, s", series{slices.Min(gaps)}, atLeast(1))
	r.note("The agents meanwhile, % of a core", series{100 * cpu.of[lab.Agent].Seconds() / cpu.over.Seconds()})
	return nil
}

// churn adds ten pods and one node a second.
func (r *rig) churn(ctx context.Context) error {
	const pause, podsPerNode = 100 * time.Millisecond, 10
	for i := range int(max(r.rest, 6*time.Second) / pause) {
		if i%podsPerNode == 0 {
			if err := r.addCloudNode(ctx, r.nodes+i); err != nil {
				return err
			}
		}
		if err := errors.Join(r.occupy(ctx, i%r.nodes), sleep(ctx, pause)); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) addCloudNode(ctx context.Context, i int) error { return r.addNode(ctx, cloudNode(i)) }

func (r *rig) addNode(ctx context.Context, node *corev1.Node) error {
	nodes := r.clients[r.Targets[0]].CoreV1().Nodes()
	node, err := nodes.Create(ctx, node, metav1.CreateOptions{})
	if err == nil {
		node.Spec.Taints = nil // Admission has added not-ready.
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
	}
	return err
}

// occupy puts a pod on a cloud node. Sizes differ, so that few nodes have the same room.
func (r *rig) occupy(ctx context.Context, node int) error {
	pod := newPod(int64(1+node%997), int64(1+node%1009))
	pod.GenerateName, pod.Spec.NodeName = "load-", cloudNode(node).Name
	_, err := r.clients[r.Targets[0]].CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

// cloudNode returns a Ready node of one of 20 types, in one of three zones, with some labels of its own.
func cloudNode(i int) *corev1.Node {
	name, kind := fmt.Sprint("cloud-", i), int64(1+i%20)
	size := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(4*kind, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(kind<<34-int64(i%7)<<20, resource.BinarySI),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
		lab.ResourceGPU:                 *resource.NewQuantity(kind%4, resource.DecimalSI),
	}
	labels := map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		corev1.LabelInstanceTypeStable: fmt.Sprint("type-", kind), corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3),
		"example.com/rack": fmt.Sprint("rack-", i/40), "example.com/instance-id": fmt.Sprintf("i-%016x", i),
	}
	for feature := range 30 {
		labels[fmt.Sprint("feature.example.com/feature-", feature)] = fmt.Sprint(kind%3 == int64(feature%3))
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status:     corev1.NodeStatus{Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}
