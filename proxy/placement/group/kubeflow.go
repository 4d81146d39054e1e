package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

const kubeflowPrefix = "training.kubeflow.org/"

// kubeflowKinds are by the label operator-name. MPIJob has two operators.
var kubeflowKinds = map[string]schema.GroupVersionKind{
	"pytorchjob-controller": {Group: "kubeflow.org", Version: "v1", Kind: "PyTorchJob"},
	"tfjob-controller":      {Group: "kubeflow.org", Version: "v1", Kind: "TFJob"},
	"xgboostjob-controller": {Group: "kubeflow.org", Version: "v1", Kind: "XGBoostJob"},
	"paddlejob-controller":  {Group: "kubeflow.org", Version: "v1", Kind: "PaddleJob"},
	"jaxjob-controller":     {Group: "kubeflow.org", Version: "v1", Kind: "JAXJob"},
	"mpijob-controller":     {Group: "kubeflow.org", Version: "v1", Kind: "MPIJob"},
	"mpi-operator":          {Group: "kubeflow.org", Version: "v2beta1", Kind: "MPIJob"},
}

var kubeflowJob = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) {
		return cmp.Or(kubeflowKindOf(pod).Kind, "Kubeflow job"), pod.Labels[kubeflowPrefix+"job-name"], ""
	},
	owner: func(pod *corev1.Pod) Owner {
		kind := kubeflowKindOf(pod)
		if kind.Empty() {
			return Owner{}
		}
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		return Owner{resource, pod.Labels[kubeflowPrefix+"job-name"]}
	},
	roleOf: func(pod *corev1.Pod) string {
		return strings.ToLower(cmp.Or(pod.Labels[kubeflowPrefix+"replica-type"], pod.Labels[kubeflowPrefix+"job-role"]))
	},
	roles: kubeflowRoles,
}

func kubeflowKindOf(pod *corev1.Pod) schema.GroupVersionKind {
	return kubeflowKinds[pod.Labels[kubeflowPrefix+"operator-name"]]
}

func kubeflowResources() (resources []schema.GroupVersionResource) {
	for _, operator := range slices.Sorted(maps.Keys(kubeflowKinds)) {
		resource, _ := meta.UnsafeGuessKindToResource(kubeflowKinds[operator])
		resources = append(resources, resource)
	}
	return resources
}

type replicaSpecs map[string]struct {
	Replicas *int
	Template *corev1.PodTemplateSpec
}

type kubeflowObject struct {
	Spec struct {
		// A kind has one of these.
		PyTorchReplicaSpecs, TFReplicaSpecs, XGBReplicaSpecs, PaddleReplicaSpecs, JAXReplicaSpecs, MPIReplicaSpecs replicaSpecs

		ElasticPolicy          struct{ MinReplicas *int }
		LauncherCreationPolicy string
	}
	Status struct {
		ReplicaStatuses map[string]struct{ Succeeded int }
	}
}

func kubeflowRoles(pod *corev1.Pod, owner []byte) (roles []Role) {
	job, _ := decode[kubeflowObject](owner)
	spec := &job.Spec
	for _, specs := range []replicaSpecs{spec.PyTorchReplicaSpecs, spec.TFReplicaSpecs, spec.XGBReplicaSpecs, spec.PaddleReplicaSpecs, spec.JAXReplicaSpecs, spec.MPIReplicaSpecs} {
		for _, name := range slices.Sorted(maps.Keys(specs)) {
			count := ptr.Deref(specs[name].Replicas, 1)
			role := Role{Name: strings.ToLower(name), Count: count, Least: count, Total: count, Succeeded: job.Status.ReplicaStatuses[name].Succeeded, Template: specs[name].Template}
			if role.Name == worker {
				role.Least = ptr.Deref(spec.ElasticPolicy.MinReplicas, count)
			}
			if role.Name == "launcher" && (spec.LauncherCreationPolicy == "WaitForWorkersReady" || kubeflowKindOf(pod).Version == "v1") {
				role.Arrival = Later
			}
			roles = append(roles, role)
		}
	}
	return roles
}

// failsItsJob reports whether Kubeflow's training operator would take a pod's end for its job's failure.
func failsItsJob(pod *corev1.Pod) bool {
	kind := kubeflowKindOf(pod)
	if kind.Kind == "MPIJob" {
		// The later operator runs its launcher as a Job.
		return kind.Version == "v1" && strings.EqualFold(pod.Labels[kubeflowPrefix+"replica-type"], "launcher")
	}
	return !kind.Empty() && pod.Spec.RestartPolicy == corev1.RestartPolicyNever
}
