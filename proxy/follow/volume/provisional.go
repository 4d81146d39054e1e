package volume

import (
	"context"
	"errors"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
var ErrTiedElsewhere = errors.New("the claim's tie has yet to be undone")

// awaitsUndoing reports false for a tie that its target cannot undo now. That one keeps a pod out, as a final one does.
func (r *Remote) awaitsUndoing(claim *corev1.PersistentVolumeClaim) bool {
	provisional := tie.ProvisionalOf(claim)
	if provisional == nil || tie.Node(claim) == r.session.Node || tie.PerCluster(claim) {
		return provisional != nil && provisional.Undoing
	}
	home := r.remoteAt(tie.Node(claim))
	if home == nil {
		return false
	}
	_, refused := home.refused.Load(cache.MetaObjectToName(claim))
	return !refused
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
		if home := r.remoteAt(tie.Node(claim)); home != nil {
			home.work.Add(name)
		}
		return ErrTiedElsewhere
	}
	if err := r.vet(ctx, name.Name, claim, there); err != nil || claim == nil {
		return err
	}
	if tie.Shared(claim) {
		return nil
	}
	if claim, there, err = r.bring(ctx, claim, there); err != nil {
		return err
	}
	provisional := tie.ProvisionalOf(claim)
	switch {
	case r.needsOwnCopy(claim):
		return r.noteRelease(ctx, there)
	case provisional == nil, tie.Node(claim) != r.session.Node:
		return nil
	case len(provisional.Released) >= maxReleased, mayBeUsed(claim, there, r.sourceID()):
		return r.setProvisional(ctx, claim, nil)
	case !slices.Contains(provisional.Released, chaperon):
		provisional.Released, provisional.Releases = append(provisional.Released, chaperon), provisional.Releases+1
		if err := r.setProvisional(ctx, claim, provisional); err != nil {
			return err
		}
	}
	_, err = r.mark(ctx, there, func(c *corev1.PersistentVolumeClaim) { c.Annotations[tie.Unused] = strconv.Itoa(provisional.Releases) })
	return err
}

// BeforeDiscard strikes a declined chaperon out of the ties that still have it, or they would take it for bound.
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

// Answered takes a chaperon that has just been bound or declined, and queues the claims whose ties list it.
func (r *Remote) Answered(chaperon *v1alpha1.PodChaperon) {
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
	var open []string
	for _, name := range provisional.Released {
		chaperon, err := orNil(r.session.Client().Chaperon(ctx, claim.Namespace, name))
		if err != nil {
			return err
		}
		if mayHaveBeenBound(chaperon) {
			return r.setProvisional(ctx, claim, nil)
		}
		if chaperon.Status.Phase != v1alpha1.ChaperonDeclined {
			open = append(open, name)
		}
	}
	switch {
	case mayBeUsed(claim, there, r.sourceID()):
		return r.setProvisional(ctx, claim, nil)
	case provisional.Undoing:
		return r.undo(ctx, claim, there)
	case len(open) == 0 && r.isLeft(claim):
		if stays, err := r.wouldLeaveADisk(ctx, there); err != nil {
			return err
		} else if stays {
			return r.setProvisional(ctx, claim, nil)
		}
		provisional.Undoing = true
	}
	provisional.Released = open
	return r.setProvisional(ctx, claim, provisional)
}

// wouldLeaveADisk reports whether a copy has a volume that the target would keep. A pod that goes
// round the targets would leave one behind at each move.
func (r *Remote) wouldLeaveADisk(ctx context.Context, there *corev1.PersistentVolumeClaim) (bool, error) {
	if there == nil || there.Spec.VolumeName == "" || ptr.Deref(there.Spec.StorageClassName, "") == "" {
		return false, nil
	}
	class, err := orNil(r.target.StorageV1().StorageClasses().Get(ctx, *there.Spec.StorageClassName, metav1.GetOptions{}))
	return policyOf(class) == corev1.PersistentVolumeReclaimRetain, err
}

// HasProvisional reports whether a tie to a target may yet be undone.
func (k *Keeper) HasProvisional(node string) bool {
	claims, _ := k.claims.List(labels.Everything()) // Listing a cache cannot fail.
	return slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return tie.Node(claim) == node && tie.ProvisionalOf(claim) != nil
	})
}

func (r *Remote) isLeft(claim *corev1.PersistentVolumeClaim) bool {
	return haveLeft(Users(r.State.In(claim.Namespace), claim.Name), r.session.Node, r.session.State().Draining())
}

// mayHaveBeenBound takes nil for a chaperon that is gone.
func mayHaveBeenBound(chaperon *v1alpha1.PodChaperon) bool {
	return chaperon == nil || !slices.Contains([]v1alpha1.ChaperonPhase{v1alpha1.ChaperonHeld, v1alpha1.ChaperonWaiting, v1alpha1.ChaperonDeclined}, chaperon.Status.Phase)
}

// mayBeUsed is false only if the copy of a provisional tie is marked unused and is ours to delete, or there is none to lose.
func mayBeUsed(claim, there *corev1.PersistentVolumeClaim, sourceID string) bool {
	tied := tie.Of(claim)
	if there != nil && (there.UID == tied.Copy || there.Annotations[tie.OriginalUID] == string(claim.UID)) {
		releases, err := strconv.Atoi(there.Annotations[tie.Unused])
		return err != nil || releases > tied.Provisional.Releases || !goesWith(claim, there, sourceID)
	}
	// A copy that we have not deleted is missing. The claim may come from a backup, and have its data in another target by now.
	return tied.Copy != "" && !tied.Provisional.Undoing
}

// mark changes a copy's annotation tie.Unused.
func (r *Remote) mark(ctx context.Context, there *corev1.PersistentVolumeClaim, edit func(*corev1.PersistentVolumeClaim)) (*corev1.PersistentVolumeClaim, error) {
	marked, err := patchClaim(ctx, r.target, there, edit)
	if apierrors.IsForbidden(err) {
		return there, nil // A target that lets this source change no claim lets it delete none either.
	}
	return marked, err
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

// setProvisional makes the tie final for nil.
func (k *Keeper) setProvisional(ctx context.Context, claim *corev1.PersistentVolumeClaim, provisional *tie.Provisional) error {
	tied := tie.Of(claim)
	tied.Provisional = provisional
	_, err := k.patch(ctx, claim, func(c *corev1.PersistentVolumeClaim) { c.Annotations[tie.Annotation] = tied.String() })
	return err
}
