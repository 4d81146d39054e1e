package chaperon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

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

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// sharing returns what must change in a PodGroup that exists for a chaperon's pod to
// join it, or why it cannot. One that the cluster's own users made, as with a self
// target, is used and never changed.
func sharing(existing, wanted podgroup.Group) (changes []operation, refusal error) {
	source, copied := existing.GetLabels()[v1alpha1.SourceIDLabel]
	resized := existing.MinMember() != wanted.MinMember()
	switch {
	case copied && source != wanted.GetLabels()[v1alpha1.SourceIDLabel]:
		return nil, fmt.Errorf("another source has a PodGroup named %s there", existing.GetName())
	case existing.GetDeletionTimestamp() != nil:
		return nil, fmt.Errorf("its PodGroup %s is being deleted", existing.GetName())
	case !copied && resized:
		return nil, fmt.Errorf("it has a PodGroup %s already, for %d pods and not %d", existing.GetName(), existing.MinMember(), wanted.MinMember())
	case !copied:
		return nil, nil
	case resized:
		changes = append(changes, operation{"add", "/" + strings.Join(wanted.Ref().API.MinMemberField(), "/"), wanted.MinMember()})
	}
	// All members come at once, and an append cannot conflict.
	owner := wanted.GetOwnerReferences()[0]
	if !slices.ContainsFunc(existing.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == owner.UID }) {
		changes = append(changes, operation{"add", "/metadata/ownerReferences/-", owner})
	}
	return changes, nil
}

// joinGang makes sure that a chaperon's PodGroup exists, or says why it cannot.
func (r *reconciler) joinGang(ctx context.Context, chaperon *v1alpha1.PodChaperon) (refusal, err error) {
	wanted, err := groupCopy(chaperon)
	if err != nil {
		return fmt.Errorf("the agent cannot read the PodGroup: %w", err), nil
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
	changes, refusal := sharing(existing, wanted)
	if changes == nil {
		return refusal, nil
	}
	patch, err := json.Marshal(append([]operation{{"test", "/metadata/uid", existing.GetUID()}}, changes...))
	if err != nil {
		return nil, err
	}
	return refusalOr(r.client.Patch(ctx, existing.Unstructured, client.RawPatch(types.JSONPatchType, patch)))
}

func refusalOr(cause error) (refusal, err error) {
	if apierror.IsRefusal(cause) {
		return cause, nil
	}
	return nil, cause
}
