package group

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

const (
	rayNodeType = "ray.io/node-type"
	// rayHeadStays is on a RayCluster whose head is not created again.
	rayHeadStays = "ray.io/disable-provisioned-head-restart"
)

var rayClusters = schema.GroupVersionResource{Group: "ray.io", Version: "v1", Resource: "rayclusters"}

// rayCluster also covers a RayJob and a RayService, which each make one.
var rayCluster = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) { return "RayCluster", rayClusterOf(pod), "" },
	owner:    func(pod *corev1.Pod) Owner { return Owner{rayClusters, rayClusterOf(pod)} },
	roleOf: func(pod *corev1.Pod) string {
		if pod.Labels[rayNodeType] == worker {
			return worker + "/" + pod.Labels["ray.io/group"]
		}
		return pod.Labels[rayNodeType]
	},
	roles: rayRoles,
}

func rayClusterOf(pod *corev1.Pod) string {
	if name := pod.Labels["ray.io/cluster"]; name != "" || len(pod.Spec.Containers) == 0 || JobOf(pod).Name == "" {
		return name
	}
	// A RayJob's submitter has no label that says which head it dials.
	var address string
	submits := false
	for _, variable := range pod.Spec.Containers[0].Env {
		if submits = submits || variable.Name == "RAY_JOB_SUBMISSION_ID"; variable.Name == "RAY_DASHBOARD_ADDRESS" {
			address = variable.Value
		}
	}
	if name, _, found := strings.Cut(address, "-head-svc."); found && submits {
		return name
	}
	return ""
}

type rayClusterObject struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Spec     struct {
		HeadGroupSpec    struct{ Template *corev1.PodTemplateSpec }
		WorkerGroupSpecs []struct {
			GroupName                         string
			Suspend                           bool
			Replicas, MinReplicas, NumOfHosts int
			MaxReplicas                       *int
			Template                          *corev1.PodTemplateSpec
		}
	}
}

func rayRoles(_ *corev1.Pod, owner []byte) []Role {
	cluster, known := decode[rayClusterObject](owner)
	if !known {
		return nil
	}
	roles := []Role{{Name: "head", Count: 1, Least: 1, Template: cluster.Spec.HeadGroupSpec.Template}}
	for _, workers := range cluster.Spec.WorkerGroupSpecs {
		if hosts := max(workers.NumOfHosts, 1); !workers.Suspend {
			replicas := min(max(workers.Replicas, workers.MinReplicas), ptr.Deref(workers.MaxReplicas, MaxSize))
			roles = append(roles, Role{Name: worker + "/" + workers.GroupName, Count: replicas * hosts, Least: workers.MinReplicas * hosts, Template: workers.Template})
		}
	}
	return roles
}
