package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// indexedJob is a Job whose pods find each other by a subdomain, with its controller.
type indexedJob struct {
	*batchv1.Job
	template *corev1.Pod
	// pods holds the latest pod of each index.
	pods []string
	// work is how long it has yet to run whole. It is deleted when that is done.
	work time.Duration
}

// train submits an Indexed Job that does not count disruptions. With no duration, it runs for ever.
func (s *source) train(j job, changes ...func(*batchv1.JobSpec)) *indexedJob {
	name, work := fmt.Sprint("train-", s.made), cmp.Or(j.duration, math.MaxInt64)
	j.duration = 0
	pod := j.template()
	pod.Spec.Subdomain, pod.Spec.RestartPolicy, pod.Annotations[groupAnnotation] = name, corev1.RestartPolicyNever, name
	spec := batchv1.JobSpec{
		CompletionMode: new(batchv1.IndexedCompletion), Completions: new(int32(j.pods)), Parallelism: new(int32(j.pods)), BackoffLimit: new(int32(0)),
		Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}},
		}}},
	}
	for _, change := range changes {
		change(&spec)
	}
	apiserver.Create(s.Cluster, &corev1.Service{ObjectMeta: inTeam(name), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{batchv1.JobNameLabel: name},
	}})
	created := &indexedJob{Job: apiserver.Create(s.Cluster, &batchv1.Job{ObjectMeta: inTeam(name), Spec: spec}), pods: make([]string, j.pods), work: work}
	pod.Labels, pod.Annotations = labels.Merge(spec.Template.Labels, labels.Set{batchv1.JobNameLabel: name}), spec.Template.Annotations
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(created.Job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	created.template, s.jobs, s.w.groups[name] = pod, append(s.jobs, created), &group{size: j.pods}
	s.replacePods(created)
	return created
}

// replacePods does not wait for a pod that is being deleted to end, which is the harder case.
func (s *source) replacePods(j *indexedJob) {
	for index, name := range j.pods {
		if isLive(s.pod(name)) {
			continue
		}
		pod := j.template.DeepCopy()
		pod.Annotations[batchv1.JobCompletionIndexAnnotation] = strconv.Itoa(index)
		j.pods[index] = s.create(pod)
	}
}

// isLive takes nil for no pod.
func isLive(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && !podstatus.Terminal(&pod.Status)
}

// runsIn returns the target in which all of a Job's pods run, or "".
func (w *world) runsIn(j *indexedJob) string {
	for _, t := range w.targets {
		if members := t.membersOf(j.Name); len(members) == len(j.pods) {
			return t.Name
		}
	}
	return ""
}

func (w *world) isWholeIn(j *indexedJob, t *target) func() bool {
	return func() bool { return w.runsIn(j) == t.Name }
}

// tick stands in for the controllers of Jobs and of taints.
func (s *source) tick() {
	for _, t := range s.w.targets {
		s.evictFrom(t)
	}
	s.jobs = slices.DeleteFunc(s.jobs, func(j *indexedJob) bool {
		if s.w.runsIn(j) != "" {
			j.work -= time.Second
		}
		if j.work > 0 {
			s.replacePods(j)
			return false
		}
		delete(s.w.groups, j.Name)
		apiserver.Delete(s.Cluster, j.Job, nil)
		s.remove(j.pods...)
		return true
	})
}

// toleration is what Kubernetes gives every pod for a node that is unreachable.
const toleration = 5 * time.Minute

func (s *source) evictFrom(t *target) {
	if !t.silent.Load() {
		return
	}
	node, _ := apiserver.Get(s.Cluster, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: names.VirtualNode("", t.Name)}})
	if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == v1alpha1.UnreachableTaintKey && time.Since(taint.TimeAdded.Time) >= toleration
	}) {
		return
	}
	for _, j := range s.jobs {
		for _, name := range j.pods {
			if pod := s.pod(name); isLive(pod) && pod.Spec.NodeName == node.Name {
				s.remove(name)
			}
		}
	}
}
