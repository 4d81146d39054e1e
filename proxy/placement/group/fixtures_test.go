package group

import (
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// The tests describe a pod as a list of traits, which are those that its controller's source gives it.
type trait func(*corev1.Pod)

var created = time.Unix(1000, 0)

func podWith(traits ...trait) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod", CreationTimestamp: metav1.NewTime(created)}}
	all(traits...)(pod)
	return pod
}

func podsWith(count int, traits ...trait) (pods []*corev1.Pod) {
	for range count {
		pods = append(pods, podWith(traits...))
	}
	return pods
}

func all(traits ...trait) trait {
	return func(pod *corev1.Pod) {
		for _, apply := range traits {
			apply(pod)
		}
	}
}

func label(key, value string) trait {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

func annotation(key, value string) trait {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func subdomain(name string) trait {
	return func(pod *corev1.Pod) { pod.Spec.Subdomain = name }
}

func restarts(policy corev1.RestartPolicy) trait {
	return func(pod *corev1.Pod) { pod.Spec.RestartPolicy = policy }
}

func ownedBy(apiVersion, kind, name string) trait {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true)}}
	}
}

// ofAnEarlierOwner follows ownedBy, for an owner that was deleted and made again under its name.
func ofAnEarlierOwner(pod *corev1.Pod) {
	pod.OwnerReferences[0].UID, pod.CreationTimestamp = "earlier", metav1.NewTime(created.Add(-time.Hour))
}

// ranForAMinute comes after any trait that changes when the pod was created.
func ranForAMinute(pod *corev1.Pod) {
	ended := &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(pod.CreationTimestamp.Add(time.Minute))}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: ended}}}
}

func ofJob(name string) trait { return ownedBy("batch/v1", "Job", name) }

func ofStatefulSet(name string) trait { return ownedBy("apps/v1", "StatefulSet", name) }

func index(i int) trait { return annotation(batchv1.JobCompletionIndexAnnotation, fmt.Sprint(i)) }

func ofIndexedJob(pod *corev1.Pod) { all(ofJob("ddp"), index(0), subdomain("ddp"))(pod) }

func ofJobSet(replicatedJob string, job, completion int) trait {
	name := fmt.Sprint("train-", replicatedJob, "-", job)
	return all(ofJob(name), index(completion), subdomain("train"),
		label("jobset.sigs.k8s.io/jobset-name", "train"), label("jobset.sigs.k8s.io/jobset-uid", "uid"), label("jobset.sigs.k8s.io/restart-attempt", "0"),
		label("jobset.sigs.k8s.io/replicatedjob-name", replicatedJob), label("jobset.sigs.k8s.io/job-key", name))
}

func exclusiveJobs(pod *corev1.Pod) {
	annotation("alpha.jobset.sigs.k8s.io/exclusive-topology", "region")(pod)
}

func ofLeaderWorkerSet(group, worker int) trait {
	return all(ofStatefulSet("serve"), subdomain("serve"), annotation("leaderworkerset.sigs.k8s.io/size", "4"),
		label("leaderworkerset.sigs.k8s.io/name", "serve"), label("leaderworkerset.sigs.k8s.io/template-revision-hash", "v1"),
		label("leaderworkerset.sigs.k8s.io/group-key", fmt.Sprint("key", group)), label("leaderworkerset.sigs.k8s.io/group-index", fmt.Sprint(group)),
		label("leaderworkerset.sigs.k8s.io/worker-index", fmt.Sprint(worker)))
}

func ofRay(nodeType, group string) trait {
	return all(ownedBy("ray.io/v1", "RayCluster", "ray"), label("ray.io/cluster", "ray"), label("ray.io/node-type", nodeType), label("ray.io/group", group))
}

var rayHead, rayWorker = ofRay("head", "headgroup"), ofRay("worker", "gpu")

func dialsRay(variables ...string) trait {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers = []corev1.Container{{}}
		for _, name := range variables {
			pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: name, Value: "ray-head-svc.team.svc.cluster.local:8265"})
		}
	}
}

var raySubmitter = all(ofJob("submit"), dialsRay("RAY_DASHBOARD_ADDRESS", "RAY_JOB_SUBMISSION_ID"))

// ofKubeflow is for a kind of the training operator.
func ofKubeflow(kind, role string) trait {
	return all(ownedBy("kubeflow.org/v1", kind, "train"), label("training.kubeflow.org/job-name", "train"),
		label("training.kubeflow.org/operator-name", strings.ToLower(kind)+"-controller"), label("training.kubeflow.org/replica-type", role))
}

func ofMPIOperator(role string) trait {
	return all(ownedBy("kubeflow.org/v2beta1", "MPIJob", "train"), subdomain("train"), label("training.kubeflow.org/job-name", "train"),
		label("training.kubeflow.org/operator-name", "mpi-operator"), label("training.kubeflow.org/job-role", role))
}

func inKueueGroup(pod *corev1.Pod) {
	all(label("kueue.x-k8s.io/pod-group-name", "queued"), annotation("kueue.x-k8s.io/pod-group-total-count", "3"))(pod)
}

func inVolcanoGroup(pod *corev1.Pod) { annotation("scheduling.k8s.io/group-name", "vc")(pod) }

func inOwnGroup(pod *corev1.Pod) { label("outrigger.dev/group", "mine")(pod) }

func size(text string) trait { return annotation("outrigger.dev/group-size", text) }

// asJSON returns nil for "", which is no owner.
func asJSON(manifest string) []byte {
	if manifest == "" {
		return nil
	}
	encoded, err := yaml.YAMLToJSON([]byte(manifest))
	if err != nil {
		panic(err)
	}
	return encoded
}
