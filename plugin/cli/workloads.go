package cli

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxPlanned bounds the pods of one plan.
const maxPlanned = 5000

// workload is the pods that one object of a manifest would have at once.
type workload struct {
	roles []role
	// grouped says that they run in one cluster, and copies how many such groups there are.
	grouped bool
	copies  int64
}

type role struct {
	template corev1.PodTemplateSpec
	count    int64
}

// groupedKinds are those whose pods are a group.
var groupedKinds = []string{"JobSet", "LeaderWorkerSet", "RayCluster", "RayJob", "PyTorchJob", "MPIJob"}

// workloadOf returns one with no roles for an object that has no pods.
func workloadOf(object *unstructured.Unstructured) (w workload, err error) {
	w.grouped, w.copies = slices.Contains(groupedKinds, object.GetKind()), 1
	switch object.GetKind() {
	case "DaemonSet", "PodTemplate":
	case "LeaderWorkerSet":
		spec, _, _ := unstructured.NestedMap(object.Object, "spec")
		templates, _, _ := unstructured.NestedMap(spec, "leaderWorkerTemplate")
		w.copies = countIn(spec, "replicas")
		workers := countIn(templates, "size")
		if leader, has := templates["leaderTemplate"]; has {
			workers, err = workers-1, w.collect(leader, 1)
		}
		if err == nil {
			err = w.collect(templates["workerTemplate"], workers)
		}
	default:
		err = w.collect(object.Object, 1)
		mode, _, _ := unstructured.NestedString(object.Object, "spec", "completionMode")
		w.grouped = w.grouped || mode == "Indexed" && len(w.roles) == 1 && w.roles[0].template.Spec.Subdomain != ""
	}
	return w, err
}

// collect finds the pod templates in a part of an object. Every controller that we know of puts its count beside the way to one.
func (w *workload) collect(part any, count int64) error {
	switch part := part.(type) {
	case []any:
		for _, item := range part {
			if err := w.collect(item, count); err != nil {
				return err
			}
		}
	case map[string]any:
		if _, isTemplate, _ := unstructured.NestedFieldNoCopy(part, "spec", "containers"); isTemplate {
			r := role{count: count}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(part, &r.template); err != nil {
				return fmt.Errorf("its pod template is malformed: %w", err)
			}
			w.roles = append(w.roles, r)
			return nil
		}
		each := countIn(part, "replicas") * countIn(part, "numOfHosts") * countIn(part, "parallelism")
		if _, bounded := part["completions"]; bounded {
			each = min(each, countIn(part, "completions"))
		}
		for _, key := range slices.Sorted(maps.Keys(part)) {
			if err := w.collect(part[key], min(count*each, maxPlanned+1)); err != nil {
				return err
			}
		}
	}
	return nil
}

// countIn returns 1 for a field that is not there.
func countIn(fields map[string]any, name string) int64 {
	if count, isNumber := fields[name].(int64); isNumber {
		return max(0, min(count, maxPlanned+1))
	}
	return 1
}

func (w *workload) size() (pods int64) {
	for _, r := range w.roles {
		pods += max(0, r.count) * w.copies
	}
	return pods
}
