package chaperon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/podupdate"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// updateDue reports whether the chaperon has an update that its pod has yet to be given.
func updateDue(v View) bool {
	if v.Pod == nil || !speaksFor(v.Chaperon, v.Pod) || v.Chaperon.Spec.Update == nil || v.Chaperon.Status.Phase.Final() {
		return false
	}
	return v.Chaperon.Status.Update == nil || v.Chaperon.Status.Update.Revision != v.Chaperon.Spec.Revision
}

// statesOf returns what a chaperon's pod has been given, and what it should be.
func statesOf(chaperon *v1alpha1.PodChaperon) (applied, wanted podupdate.State, err error) {
	if last := chaperon.Status.Update; last != nil {
		err = json.Unmarshal(last.Applied.Raw, &applied)
	} else {
		var template corev1.PodTemplateSpec
		err = json.Unmarshal(chaperon.Spec.Template.Raw, &template)
		applied = podupdate.Of(&template.ObjectMeta, &template.Spec)
	}
	err = errors.Join(err, json.Unmarshal(chaperon.Spec.Update.Raw, &wanted))
	// These say whose pod it is, and what protects it.
	for _, key := range []string{v1alpha1.SourceIDLabel, v1alpha1.SourceNodeLabel, v1alpha1.NetworkPoliciesLabel, v1alpha1.BudgetLabel} {
		delete(applied.Labels, key)
		delete(wanted.Labels, key)
	}
	return applied, wanted, err
}

// update gives the pod the changes of its proxy pod, if there are any. What the API
// server refuses is reported, and tried again with the next change.
func (r *reconciler) update(ctx context.Context, v View) error {
	if !updateDue(v) {
		return nil
	}
	applied, wanted, refusal := statesOf(v.Chaperon)
	var patches []podupdate.Patch
	var passing error
	generation := v.Pod.Generation
	if refusal == nil {
		patches = podupdate.Patches(v.Pod, applied, wanted)
	}
	for _, patch := range patches {
		var subresources []string
		if patch.Subresource != "" {
			subresources = append(subresources, patch.Subresource)
		}
		patched, err := r.strict.Pods(v.Pod.Namespace).Patch(ctx, v.Pod.Name, types.StrategicMergePatchType, patch.Body,
			metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, subresources...)
		switch {
		case err == nil:
			patch.Record(&applied)
			generation = patched.Generation
		case apierrors.IsNotFound(err):
			refusal = errors.Join(refusal, fmt.Errorf("the cluster does not serve pods/%s", patch.Subresource))
		case apierrors.IsInternalError(err): // Such as a webhook that is down.
			refusal, passing = errors.Join(refusal, err), err
		case apierror.IsRefusal(err):
			refusal = errors.Join(refusal, err)
		default:
			return err
		}
	}

	encoded, err := json.Marshal(applied)
	if err != nil {
		return err
	}
	status := v.Chaperon.Status
	status.Update = &v1alpha1.UpdateStatus{Revision: v.Chaperon.Spec.Revision, Applied: runtime.RawExtension{Raw: encoded}}
	if refusal == nil {
		status.Update.SourceGeneration, status.Update.PodGeneration = wanted.Generation, generation
	} else {
		status.Update.Refusal = text.Truncate(refusal.Error(), text.MaxMessage)
		if last := v.Chaperon.Status.Update; last != nil {
			status.Update.SourceGeneration, status.Update.PodGeneration = last.SourceGeneration, last.PodGeneration
		}
	}
	if passing != nil {
		status.Update.Revision = ""
	}
	return errors.Join(passing, r.take(ctx, v, Step{Action: Report, Status: status}))
}
