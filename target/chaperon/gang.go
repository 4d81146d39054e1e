package chaperon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// groupCopy returns the PodGroup for a chaperon's gang. Each member's chaperon is
// an owner of it, so it is collected with the last of them.
func groupCopy(chaperon *v1alpha1.PodChaperon) (podgroup.Group, error) {
	gang := chaperon.Spec.Gang
	group := podgroup.Ref{API: podgroup.API(gang.APIGroup), Namespace: chaperon.Namespace, Name: gang.Name}.New()
	group.SetLabels(map[string]string{v1alpha1.SourceIDLabel: chaperon.Labels[v1alpha1.SourceIDLabel]})
	group.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: chaperonKind.GroupVersion().String(), Kind: chaperonKind.Kind, Name: chaperon.Name, UID: chaperon.UID,
	}})
	var spec map[string]any
	err := utiljson.Unmarshal(gang.Spec.Raw, &spec)
	group.Object["spec"] = spec
	return group, err
}

// sharing says whether a chaperon should become an owner of a PodGroup that exists,
// or why its pod cannot join that. One that the cluster's own users made, as with a
// self target, is used and never changed.
func sharing(existing, wanted podgroup.Group) (own bool, refusal error) {
	source, copied := existing.GetLabels()[v1alpha1.SourceIDLabel]
	switch {
	case copied && source != wanted.GetLabels()[v1alpha1.SourceIDLabel]:
		return false, fmt.Errorf("another source has a PodGroup named %s there", existing.GetName())
	case existing.GetDeletionTimestamp() != nil:
		return false, fmt.Errorf("its PodGroup %s is being deleted", existing.GetName())
	case existing.MinMember() != wanted.MinMember():
		return false, fmt.Errorf("it has a PodGroup %s already, for %d pods and not %d", existing.GetName(), existing.MinMember(), wanted.MinMember())
	default:
		owner := wanted.GetOwnerReferences()[0].UID
		return copied && !slices.ContainsFunc(existing.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == owner }), nil
	}
}

// joinGang makes sure that a chaperon's PodGroup exists, or says why it cannot.
func (r *reconciler) joinGang(ctx context.Context, chaperon *v1alpha1.PodChaperon) (refusal, err error) {
	wanted, refusal := groupCopy(chaperon)
	if refusal != nil {
		return refusal, nil
	}
	existing := wanted.Ref().New()
	switch err := r.live.Get(ctx, client.ObjectKeyFromObject(wanted), existing.Unstructured); {
	case meta.IsNoMatchError(err):
		return podgroup.NotServed(wanted.Ref().API), nil
	case apierrors.IsNotFound(err):
		return refusalOr(r.client.Create(ctx, wanted.Unstructured))
	case err != nil:
		return refusalOr(err)
	}
	own, refusal := sharing(existing, wanted)
	if !own {
		return refusal, nil
	}
	// All members come at once, and an append cannot conflict.
	owner, err := json.Marshal(wanted.GetOwnerReferences()[0])
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/metadata/ownerReferences/-","value":%s}]`, existing.GetUID(), owner)
	if err = errors.Join(err, r.client.Patch(ctx, existing.Unstructured, client.RawPatch(types.JSONPatchType, patch))); apierrors.IsForbidden(err) {
		return err, nil
	}
	return nil, err
}

func refusalOr(cause error) (refusal, err error) {
	if apierror.IsRefusal(cause) {
		return cause, nil
	}
	return nil, cause
}
