package group

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/exclusive"
)

const (
	jobSetPrefix = "jobset.sigs.k8s.io/"
	// followers ends the name of the role of a Job's other pods, where each waits for its Job's first to be bound.
	followers = "/followers"
)

var jobSets = schema.GroupVersionResource{Group: "jobset.x-k8s.io", Version: "v1alpha2", Resource: "jobsets"}

// jobSet also covers Kubeflow's TrainJob, which runs as one.
var jobSet = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) {
		uid := pod.Labels[jobSetPrefix+"jobset-uid"]
		if name = cmp.Or(pod.Labels[jobSetPrefix+"jobset-name"], uid); name == "" {
			return "", "", ""
		}
		return "JobSet", name, uid + "/" + pod.Labels[jobSetPrefix+"restart-attempt"]
	},
	owner: func(pod *corev1.Pod) Owner { return Owner{jobSets, pod.Labels[jobSetPrefix+"jobset-name"]} },
	roleOf: func(pod *corev1.Pod) string {
		if exclusive.Of(pod).Follows {
			return replicatedJobOf(pod) + followers
		}
		return replicatedJobOf(pod)
	},
	roles: jobSetRoles,
}

func replicatedJobOf(pod *corev1.Pod) string {
	return pod.Labels[jobSetPrefix+"replicatedjob-name"]
}

type dependency struct{ Name, Status string }

type jobSetObject struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		StartupPolicy  struct{ StartupPolicyOrder string }
		ReplicatedJobs []struct {
			Name      string
			Replicas  *int
			DependsOn []dependency
			Template  batchv1.JobTemplateSpec
		}
	}
	Status struct {
		ReplicatedJobsStatus []struct {
			Name      string
			Succeeded int
		}
	}
}

func jobSetRoles(pod *corev1.Pod, owner []byte) (roles []Role) {
	set, _ := decode[jobSetObject](owner)
	usesDevices := map[string]bool{}
	for i, job := range set.Spec.ReplicatedJobs {
		replicas, one := ptr.Deref(job.Replicas, 1), roleOfJobs(&job.Template.Spec, 1)
		role := roleOfJobs(&job.Template.Spec, replicas)
		succeeded := 0
		for _, status := range set.Status.ReplicatedJobsStatus {
			if status.Name == job.Name {
				succeeded = status.Succeeded
			}
		}
		role.Name, role.Succeeded = job.Name, succeeded*one.Total
		usesDevices[job.Name] = asksForDevices(&job.Template.Spec.Template.Spec)
		switch {
		// A Job that only prepares, as by filling a volume, must go where the next can run.
		case slices.ContainsFunc(job.DependsOn, func(d dependency) bool { return d.Status == "Complete" && usesDevices[d.Name] }):
			role.Arrival = Afterwards
		case one.Total > one.Count:
			role.Arrival = OneByOne // How many each Job has left is not known.
		case len(job.DependsOn) > 0, i > 0 && set.Spec.StartupPolicy.StartupPolicyOrder == "InOrder":
			role.Arrival = Later
		}
		if exclusive.JobSetKey(labels.Merge(job.Template.Spec.Template.Annotations, labels.Merge(set.Metadata.Annotations, job.Template.Annotations))) == "" || one.Count == 0 {
			roles = append(roles, role)
			continue
		}
		rest := role
		role.Count, role.Least, role.Total, role.Succeeded = replicas, replicas, replicas, succeeded
		if rest.Name = role.Name + followers; role.Arrival != Afterwards || replicatedJobOf(pod) == job.Name {
			rest.Arrival = OneByOne
		}
		rest.Count, rest.Least, rest.Total, rest.Succeeded = rest.Count-replicas, rest.Least-replicas, rest.Total-replicas, rest.Succeeded-succeeded
		roles = append(roles, role, rest)
	}
	return roles
}

// ofOneJob narrows a JobSet's roles to the Job of a pod.
func ofOneJob(roles []Role, pod *corev1.Pod) []Role {
	roles = slices.DeleteFunc(roles, func(r Role) bool { return strings.TrimSuffix(r.Name, followers) != replicatedJobOf(pod) })
	if len(roles) == 0 {
		return nil
	}
	// Where there are followers, the first role has one leader for each Job.
	replicas := roles[0].Count
	if len(roles) == 1 {
		replicas, _ = strconv.Atoi(pod.Labels[jobSetPrefix+"replicatedjob-replicas"])
	}
	replicas = max(replicas, 1)
	for i := range roles {
		r := &roles[i]
		r.Count, r.Least, r.Total, r.Succeeded = r.Count/replicas, r.Least/replicas, r.Total/replicas, 0
	}
	return roles
}

func asksForDevices(spec *corev1.PodSpec) bool {
	return len(spec.ResourceClaims) > 0 || slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(c.Resources.Limits)), v1helper.IsExtendedResourceName)
	})
}
