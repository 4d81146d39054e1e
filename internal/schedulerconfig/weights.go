package schedulerconfig

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const maxWeights = 64

// Weight is how much a resource counts in a score.
type Weight struct {
	Name   corev1.ResourceName `json:"name"`
	Weight int64               `json:"weight"`
}

// ValidateWeights checks a plugin's list of resources. A weight that is left out becomes 1.
func ValidateWeights(path *field.Path, weights []Weight) field.ErrorList {
	if len(weights) > maxWeights {
		return field.ErrorList{field.TooMany(path, len(weights), maxWeights)}
	}
	var errs field.ErrorList
	seen := sets.New[corev1.ResourceName]()
	for i := range weights {
		w := &weights[i]
		if len(validation.IsQualifiedName(string(w.Name))) > 0 {
			errs = append(errs, field.Invalid(path.Index(i).Child("name"), w.Name, fmt.Sprintf("must be the name of a resource, such as %s", corev1.ResourceCPU)))
		} else if seen.Has(w.Name) {
			errs = append(errs, field.Duplicate(path.Index(i).Child("name"), w.Name))
		}
		seen.Insert(w.Name)
		if w.Weight < 0 {
			errs = append(errs, field.Invalid(path.Index(i).Child("weight"), w.Weight, "must be 1 or more"))
		}
		w.Weight = max(w.Weight, 1)
	}
	return errs
}
