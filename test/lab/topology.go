package lab

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const topologyCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, only for tests"}
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names: {kind: NodeResourceTopology, plural: noderesourcetopologies}
  versions: [{name: v1alpha2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// Zone is a NUMA node, as a topology exporter reports it.
type Zone struct {
	Allocatable, Available corev1.ResourceList
}

// ServeTopologies installs the CRD that comes with a topology exporter.
func (c *Cluster) ServeTopologies(ctx context.Context) error {
	objects, err := DecodeManifests([]byte(topologyCRD))
	if err != nil {
		return err
	}
	return c.Apply(ctx, "", objects...)
}

// ReportTopology does an exporter's work once, for a node whose kubelet has the policy single-numa-node in some scope.
func (c *Cluster) ReportTopology(ctx context.Context, node, scope string, zones ...Zone) error {
	var listed []any
	for i, zone := range zones {
		var resources []any
		for name, allocatable := range zone.Allocatable {
			available := zone.Available[name]
			resources = append(resources, map[string]any{"name": string(name), "capacity": allocatable.String(), "allocatable": allocatable.String(), "available": available.String()})
		}
		listed = append(listed, map[string]any{"name": fmt.Sprint("node-", i), "type": "Node", "resources": resources})
	}
	return c.Apply(ctx, "", &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology", "metadata": map[string]any{"name": node},
		"attributes": []any{
			map[string]any{"name": "topologyManagerPolicy", "value": "single-numa-node"},
			map[string]any{"name": "topologyManagerScope", "value": scope},
		},
		"zones": listed,
	}})
}
