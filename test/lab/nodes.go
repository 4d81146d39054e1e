package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pod annotations that script a simulated container. stages.yaml acts on them.
const (
	// RunForAnnotation is a duration after which the pod ends.
	RunForAnnotation = "lab.outrigger.dev/run-for"
	// ExitCodeAnnotation is the code that the pod's containers end with. Any but 0 fails the pod.
	ExitCodeAnnotation = "lab.outrigger.dev/exit-code"
	// StopAfterAnnotation is how long the pod takes to stop once it is deleted.
	StopAfterAnnotation = "lab.outrigger.dev/stop-after"
	// StopCodeAnnotation is the code that its containers then end with. The default is 143.
	StopCodeAnnotation = "lab.outrigger.dev/stop-code"
)

const (
	// PoolLabel is the node label that holds Shape.Pool.
	PoolLabel = "lab.outrigger.dev/pool"
	// ResourceGPU is the resource that GPU nodes offer.
	ResourceGPU corev1.ResourceName = "nvidia.com/gpu"

	kwokAnnotation      = "kwok.x-k8s.io/node"
	kwokAnnotationValue = "fake"
)

// Shape is a kind of node.
type Shape struct {
	// Pool names the kind. It is the value of PoolLabel.
	Pool      string
	Resources corev1.ResourceList
	// Labels add to or replace the hostname, OS, architecture, region and pool labels.
	Labels map[string]string
	Taints []corev1.Taint
}

var (
	// CPU is the shape of the two nodes that every cluster starts with.
	CPU = Shape{Pool: "cpu", Resources: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("8"),
		corev1.ResourceMemory: resource.MustParse("32Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}}
	// GPU is the shape of the pool that every target starts with, at zero.
	GPU = Shape{Pool: "gpu", Resources: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("8"),
		corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
		ResourceGPU:           resource.MustParse("1"),
	}}
)

// With returns a copy of the shape that has this much of a resource.
func (s Shape) With(name corev1.ResourceName, quantity string) Shape {
	resources := corev1.ResourceList{}
	maps.Copy(resources, s.Resources)
	resources[name] = resource.MustParse(quantity)
	s.Resources = resources
	return s
}

func (s Shape) node(name, region string) *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:       name,
		corev1.LabelOSStable:       "linux",
		corev1.LabelArchStable:     "amd64",
		corev1.LabelTopologyRegion: region,
		PoolLabel:                  s.Pool,
	}
	maps.Copy(labels, s.Labels)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      labels,
			Annotations: map[string]string{kwokAnnotation: kwokAnnotationValue},
		},
		Spec: corev1.NodeSpec{Taints: slices.Clone(s.Taints)},
		Status: corev1.NodeStatus{
			Capacity:    s.Resources.DeepCopy(),
			Allocatable: s.Resources.DeepCopy(),
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: labels[corev1.LabelOSStable],
				Architecture:    labels[corev1.LabelArchStable],
			},
		},
	}
}

// AddNode adds a node, and waits until pods can be scheduled to it. The autoscaler never removes it.
func (c *Cluster) AddNode(ctx context.Context, name string, shape Shape) error {
	if err := c.createNode(ctx, shape.node(name, c.Region)); err != nil {
		return err
	}
	return waitFor(ctx, fmt.Sprintf("node %s in %s", name, c.Name), func(ctx context.Context) error {
		node, err := c.Clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return checkSchedulable(node)
	}, c.replicasOf(Kwok)[0].Process, c.replicasOf(ControllerManager)[0].Process)
}

func (c *Cluster) createNode(ctx context.Context, node *corev1.Node) error {
	node.Status.NodeInfo.KubeletVersion = c.version
	if _, err := c.Clientset.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating node %s in %s: %w", node.Name, c.Name, err)
	}
	return nil
}

// checkSchedulable says why a new node takes no pods yet.
func checkSchedulable(node *corev1.Node) error {
	if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return errors.New("it is not Ready")
	}
	if i := slices.IndexFunc(node.Spec.Taints, isStartupTaint); i >= 0 {
		return fmt.Errorf("it has the taint %s", node.Spec.Taints[i].ToString())
	}
	return nil
}

func isStartupTaint(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
}
