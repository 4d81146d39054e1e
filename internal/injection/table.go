// Package injection knows what admission webhooks add to a pod for their own cluster's sake. The
// source notes what a pod was given, and the target takes it out if it gives its own.
package injection

import (
	_ "embed"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/document"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

//go:embed known.yaml
var known []byte

// Table is the injections that a source knows.
type Table []v1alpha1.Injection

// Load returns the known injections, with those of a file unless the path is "".
func Load(path string) (Table, error) {
	table, more, err := document.Tables[Table]("injections", known, path)
	if err != nil {
		return nil, err
	}
	for i, row := range more {
		if row.Name == "" || len(row.Containers)+len(row.Volumes) == 0 {
			return nil, fmt.Errorf("injections %s: item %d needs a name, and containers or volumes by which to know it", path, i+1)
		}
		table = append(slices.DeleteFunc(table, func(other v1alpha1.Injection) bool { return other.Name == row.Name }), row)
	}
	return table, nil
}

// Find returns the injections of a pod that is being admitted, less what its author wrote.
func (t Table) Find(pod *corev1.Pod) (found []v1alpha1.Injection) {
	for _, row := range t {
		if !has(&pod.Spec, row) {
			continue
		}
		own := writtenIn(pod)
		row.Env = slices.DeleteFunc(variablesOf(&pod.Spec, row), own.variables.Has)
		row.Volumes = slices.DeleteFunc(slices.Clone(row.Volumes), own.volumes.Has)
		added := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return text.MatchesAny(row.Volumes, v.Name) && !own.volumes.Has(v.Name) }) ||
			slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
				return text.MatchesAny(row.Containers, c.Name) && !own.containers.Has(c.Name)
			})
		// A mesh's gateway is nothing but its proxy.
		if added && len(Without(pod, row).Spec.Containers) > 0 {
			found = append(found, row)
		}
	}
	return found
}

// variablesOf returns the names of a pod's variables that an injection may have set.
func variablesOf(spec *corev1.PodSpec, row v1alpha1.Injection) []string {
	names := sets.New[string]()
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, variable := range container.Env {
			if text.MatchesAny(row.Env, variable.Name) {
				names.Insert(variable.Name)
			}
		}
	}
	return sets.List(names)
}
