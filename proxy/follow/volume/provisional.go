package volume

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// A new tie is provisional until one of the claim's pods is bound. If they all leave the target before
// that, it is undone, and they can run in another.

// maxReleased bounds a tie's size. With more candidates than this it is final.
const maxReleased = 64

// ErrTiedElsewhere means that a claim's provisional tie has yet to be undone.
var ErrTiedElsewhere = errors.New("the claim's tie is being undone")

func (r *Remote) awaitsUndoing(claim *corev1.PersistentVolumeClaim) bool {
	provisional := tie.ProvisionalOf(claim)
	return provisional != nil && (provisional.Undoing || tie.Node(claim) != r.session.Node)
}

// BeforeRelease ties each of a pod's claims to the target, if it is not yet, and enters the chaperon in
// those that are provisional. That write and the one which begins to undo a tie cannot both succeed.
func (r *Remote) BeforeRelease(ctx context.Context, pod *corev1.Pod, chaperon string) error {
	for _, name := range ClaimNames(pod) {
		if err := r.enter(ctx, cache.NewObjectName(pod.Namespace, name), chaperon); err != nil {
			return asRefusal(copies.Ref{Kind: copies.VolumeClaims, Namespace: pod.Namespace, Name: name}, err)
		}
	}
	return nil
}

func (r *Remote) enter(ctx context.Context, name cache.ObjectName, chaperon string) error {
	claim, there, err := r.read(ctx, name)
	if err != nil {
		return err
	}
	if claim != nil && r.awaitsUndoing(claim) {
		r.claimSeen(claim)
		return ErrTiedElsewhere
	}
	if err := r.vet(ctx, name.Name, claim, there); err != nil || claim == nil {
		return err
	}
	if !tie.Shared(claim) {
		if claim, err = r.bring(ctx, claim, there); err != nil {
			return err
		}
	}
	provisional := tie.ProvisionalOf(claim)
	switch {
	case provisional == nil, slices.Contains(provisional.Released, chaperon):
		return nil
	case len(provisional.Released) >= maxReleased:
		return r.makeFinal(ctx, claim, there)
	default:
		return r.setProvisional(ctx, claim, &tie.Provisional{Released: append(provisional.Released, chaperon)})
	}
}

// BeforeDiscard strikes a declined chaperon out of the ties that have it.
func (r *Remote) BeforeDiscard(ctx context.Context, chaperon *v1alpha1.PodChaperon) error {
	if chaperon.Status.Phase != v1alpha1.ChaperonDeclined {
		return nil
	}
	for _, claim := range r.claimsThatReleased(chaperon) {
		provisional := tie.ProvisionalOf(claim)
		provisional.Released = slices.DeleteFunc(provisional.Released, func(name string) bool { return name == chaperon.Name })
		if err := r.setProvisional(ctx, claim, provisional); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Bound has the ties made final whose chaperon has just been bound.
func (r *Remote) Bound(chaperon *v1alpha1.PodChaperon) {
	for _, claim := range r.claimsThatReleased(chaperon) {
		r.claimSeen(claim)
	}
}

func (r *Remote) claimsThatReleased(chaperon *v1alpha1.PodChaperon) (claims []*corev1.PersistentVolumeClaim) {
	// The only error is an index that does not exist.
	found, _ := r.claimIndex.ByIndex(byReleased, cache.MetaObjectToName(chaperon).String())
	for _, obj := range found {
		if claim := obj.(*corev1.PersistentVolumeClaim); tie.Node(claim) == r.session.Node {
			claims = append(claims, claim)
		}
	}
	return claims
}

func releasedKeys(obj any) (keys []string, _ error) {
	claim := obj.(*corev1.PersistentVolumeClaim)
	for _, name := range ptr.Deref(tie.ProvisionalOf(claim), tie.Provisional{}).Released {
		keys = append(keys, cache.NewObjectName(claim.Namespace, name).String())
	}
	return keys, nil
}

// settle makes a provisional tie final or undoes it, if it is time for either.
func (r *Remote) settle(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) error {
	provisional := tie.ProvisionalOf(claim)
	for _, name := range provisional.Released {
		chaperon, err := orNil(r.session.Client().Chaperon(ctx, claim.Namespace, name))
		if err != nil {
			return err
		}
		if mayHaveBeenBound(chaperon) {
			return r.makeFinal(ctx, claim, there)
		}
	}
	switch {
	case mayBeUsed(claim, there, r.sourceID()):
		return r.makeFinal(ctx, claim, there)
	case provisional.Undoing:
		return r.undo(ctx, claim, there)
	case len(provisional.Released) == 0 && haveLeft(Users(r.State.In(claim.Namespace), claim.Name), r.session.Node):
		return r.setProvisional(ctx, claim, &tie.Provisional{Undoing: true})
	default:
		return nil
	}
}

// mayHaveBeenBound takes nil for a chaperon that is gone.
func mayHaveBeenBound(chaperon *v1alpha1.PodChaperon) bool {
	return chaperon == nil || !slices.Contains([]v1alpha1.ChaperonPhase{v1alpha1.ChaperonHeld, v1alpha1.ChaperonWaiting, v1alpha1.ChaperonDeclined}, chaperon.Status.Phase)
}

// mayBeUsed reports whether the copy of a provisional tie is not plainly unused, and ours to delete.
func mayBeUsed(claim, there *corev1.PersistentVolumeClaim, sourceID string) bool {
	tied := tie.Of(claim)
	if there != nil && (there.UID == tied.Copy || there.Annotations[tie.OriginalUID] == string(claim.UID)) {
		return !goesWith(claim, there, sourceID) || there.Annotations[tie.Unused] != string(claim.UID)
	}
	// A copy that we have not deleted is missing. The claim may come from a backup, and have its data in another target by now.
	return tied.Copy != "" && !tied.Provisional.Undoing
}

// makeFinal takes nil for a copy that is missing.
func (r *Remote) makeFinal(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) error {
	if there != nil && there.Annotations[tie.Unused] == string(claim.UID) {
		_, err := patchClaim(ctx, r.target, there, func(c *corev1.PersistentVolumeClaim) { delete(c.Annotations, tie.Unused) })
		// A target that lets this source change no claim lets it delete none either.
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return r.setProvisional(ctx, claim, nil)
}

func (r *Remote) undo(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) error {
	if there != nil && goesWith(claim, there, r.sourceID()) {
		if err := r.deleteCopy(ctx, there); apierrors.IsForbidden(err) {
			r.warn(claim, reasonCopyKept, "The unused copy behind "+r.session.Node+" stays: "+err.Error())
		} else if err != nil {
			return err
		}
	}
	_, err := r.patch(ctx, claim, untie)
	return err
}

func (k *Keeper) setProvisional(ctx context.Context, claim *corev1.PersistentVolumeClaim, provisional *tie.Provisional) error {
	tied := tie.Of(claim)
	tied.Provisional = provisional
	_, err := k.patch(ctx, claim, func(c *corev1.PersistentVolumeClaim) { c.Annotations[tie.Annotation] = tied.String() })
	return err
}
