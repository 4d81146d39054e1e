package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// asApplied returns the objects that kubectl apply would leave: each has a namespace, and of two with one name the later stays.
func asApplied(objects []unstructured.Unstructured, namespace string) (applied []unstructured.Unstructured) {
	index := map[string]int{}
	for _, object := range objects {
		if object.GetKind() != "Namespace" && object.GetKind() != "ClusterPlacementPolicy" {
			object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
		}
		key := object.GroupVersionKind().Group + " " + NameOf(&object)
		if i, repeated := index[key]; repeated && object.GetName() != "" {
			applied[i] = object
		} else {
			index[key], applied = len(applied), append(applied, object)
		}
	}
	return applied
}

// validate has the API server try, in a dry run, the objects that a plan rests on. It returns an error for one that is
// malformed, and a note for one that could not be tried.
func (c *Cluster) validate(ctx context.Context, objects []unstructured.Unstructured, workloads []workload) (notes []string, _ error) {
	for i := range objects {
		object, kind := objects[i].DeepCopy(), objects[i].GroupVersionKind()
		if len(workloads[i].roles) == 0 && kind.Kind != "Pod" && !slices.Contains([]string{"apps", "batch", v1alpha1.GroupVersion.Group}, kind.Group) {
			continue
		}
		object.SetResourceVersion("") // It may come from kubectl get.
		switch err := c.Create(ctx, object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict)); {
		case err == nil, apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err): // Its namespace may be in the manifest.
		case apierrors.IsInvalid(err) && !isAboutGeneratedSelector(err), apierrors.IsBadRequest(err), meta.IsNoMatchError(err) && c.Scheme().IsGroupRegistered(kind.Group):
			return nil, fmt.Errorf("%s: %w", NameOf(&objects[i]), err)
		default:
			notes = append(notes, fmt.Sprintf("%s could not be validated: %v", NameOf(&objects[i]), err))
		}
	}
	return notes, nil
}

// isAboutGeneratedSelector holds for a Job that comes from kubectl get, which can be applied and not created.
func isAboutGeneratedSelector(err error) bool {
	status, _ := errors.AsType[*apierrors.StatusError](err)
	details := status.Status().Details
	return details != nil && details.Kind == "Job" && slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool { return cause.Field == "spec.selector" })
}
