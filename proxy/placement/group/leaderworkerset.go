package group

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/names"
)

const (
	leaderWorkerPrefix = "leaderworkerset.sigs.k8s.io/"
	leader, worker     = "leader", "worker"
)

var leaderWorkerSets = schema.GroupVersionResource{Group: "leaderworkerset.x-k8s.io", Version: "v1", Resource: "leaderworkersets"}

// leaderWorkerSet makes a group of each replica.
var leaderWorkerSet = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) {
		key := pod.Labels[leaderWorkerPrefix+"group-key"]
		if key == "" {
			return "", "", ""
		}
		name = cmp.Or(pod.Labels[leaderWorkerPrefix+"name"], key) + "-" + cmp.Or(pod.Labels[leaderWorkerPrefix+"group-index"], key)
		return "LeaderWorkerSet group", name, pod.Labels[leaderWorkerPrefix+"template-revision-hash"]
	},
	owner: func(pod *corev1.Pod) Owner { return Owner{leaderWorkerSets, pod.Labels[leaderWorkerPrefix+"name"]} },
	roleOf: func(pod *corev1.Pod) string {
		if pod.Labels[names.WorkerIndexLabel] == "0" {
			return leader
		}
		return worker
	},
	roles: leaderWorkerRoles,
}

func leaderWorkerRoles(pod *corev1.Pod, owner []byte) []Role {
	// In a rollout, the owner has the size of the next revision.
	size, err := strconv.Atoi(pod.Annotations[leaderWorkerPrefix+"size"])
	if err != nil {
		return nil
	}
	set, known := decode[struct {
		Spec struct {
			StartupPolicy        string
			LeaderWorkerTemplate struct{ LeaderTemplate, WorkerTemplate *corev1.PodTemplateSpec }
		}
	}](owner)
	templates := set.Spec.LeaderWorkerTemplate
	workers := Role{Name: worker, Count: size - 1, Least: size - 1, Template: templates.WorkerTemplate}
	if !known || set.Spec.StartupPolicy == "LeaderReady" || exclusive.Of(pod).Key != "" {
		workers.Arrival = Later
	}
	return []Role{{Name: leader, Count: 1, Least: 1, Template: cmp.Or(templates.LeaderTemplate, templates.WorkerTemplate)}, workers}
}
