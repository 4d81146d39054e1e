package group

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

var jobs = batchv1.SchemeGroupVersion.WithResource("jobs")

// indexedJob is a Job whose pods have names to find each other by.
var indexedJob = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) {
		job := JobOf(pod).Name
		if job == "" || pod.Spec.Subdomain == "" || !metav1.HasAnnotation(pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation) {
			return "", "", ""
		}
		return "Job", job, string(metav1.GetControllerOfNoCopy(pod).UID)
	},
	owner: JobOf,
	roles: func(_ *corev1.Pod, owner []byte) []Role {
		job, ok := decode[batchv1.Job](owner)
		if !ok {
			return nil
		}
		role := roleOfJobs(&job.Spec, 1)
		role.Succeeded = int(job.Status.Succeeded) + countIndexes(ptr.Deref(job.Status.FailedIndexes, ""))
		return []Role{role}
	},
}

// JobOf returns the Job that controls a pod, if any.
func JobOf(pod *corev1.Pod) Owner {
	return controllerOf(pod, "Job", jobs)
}

func roleOfJobs(spec *batchv1.JobSpec, replicas int) Role {
	parallelism := ptr.Deref(spec.Parallelism, 1)
	completions := ptr.Deref(spec.Completions, parallelism)
	count := replicas * int(min(parallelism, completions))
	return Role{Count: count, Least: count, Total: replicas * int(completions), Template: &spec.Template}
}

// countIndexes reads a list such as "1,3-5".
func countIndexes(list string) (count int) {
	for interval := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		first, last, _ := strings.Cut(interval, "-")
		// The Job controller has written them.
		from, _ := strconv.Atoi(first)
		to, _ := strconv.Atoi(cmp.Or(last, first))
		count += to - from + 1
	}
	return count
}

// wouldFail reports whether a Job would fail, in whole or in part, if some of its pods were disrupted.
func wouldFail(job *batchv1.Job, pods []*corev1.Pod) bool {
	switch actionOnDisruption(job.Spec.PodFailurePolicy) {
	case batchv1.PodFailurePolicyActionIgnore:
		return false
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return true
	default:
	}
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		failures, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
		return failures >= int(*limit)
	}) {
		return true
	}
	failed := int(job.Status.Failed) + len(ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}).Failed)
	return failed+len(pods) > int(ptr.Deref(job.Spec.BackoffLimit, math.MaxInt32))
}

// actionOnDisruption goes by the worst that can happen to a pod whose containers are ended by a signal.
func actionOnDisruption(policy *batchv1.PodFailurePolicy) batchv1.PodFailurePolicyAction {
	const byKill, byTerm = 137, 143
	counted := false
	for _, rule := range ptr.Deref(policy, batchv1.PodFailurePolicy{}).Rules {
		if slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && c.Status != corev1.ConditionFalse && c.Status != corev1.ConditionUnknown
		}) {
			if counted && rule.Action == batchv1.PodFailurePolicyActionIgnore {
				break
			}
			return rule.Action
		}
		if codes := rule.OnExitCodes; codes != nil && rule.Action != batchv1.PodFailurePolicyActionIgnore {
			in := codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn
			matches := slices.Contains(codes.Values, byKill) == in || slices.Contains(codes.Values, byTerm) == in
			if matches && rule.Action != batchv1.PodFailurePolicyActionCount {
				return rule.Action
			}
			counted = counted || matches
		}
	}
	return batchv1.PodFailurePolicyActionCount
}
