package volume

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// A per-cluster claim has a copy in each target that one of its pods has gone to. A copy stays for the next pod, and goes with
// the claim. If the claim was tied before, that copy is still kept by its tie.

// needsOwnCopy reports whether a claim is per-cluster, and the target is neither the source itself nor the home of its tie.
func (r *Remote) needsOwnCopy(claim *corev1.PersistentVolumeClaim) bool {
	return tie.PerCluster(claim) && !r.session.Member().Spec.Self && tie.Node(claim) != r.session.Node
}

func (r *Remote) lists(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(tie.Copies(claim), r.session.Node)
}

// judgeOwnCopy says why a per-cluster claim's pods may not use the claim of its name that the target has, which may be nil.
func judgeOwnCopy(claim, there *corev1.PersistentVolumeClaim) *copies.Refusal {
	switch {
	case there == nil:
		return nil
	case there.DeletionTimestamp != nil:
		return copies.Refuse("an earlier claim named %s is still being deleted there", claim.Name)
	case there.Annotations[tie.OriginalUID] != string(claim.UID):
		return copies.Refuse("it has another claim named %s: delete that one, or annotate the source's %s=%s if every target has its own",
			claim.Name, v1alpha1.VolumeAnnotation, v1alpha1.VolumeShared)
	default:
		return nil
	}
}

// bringOwnCopy lists the target on the claim first, so that no copy is forgotten. It returns the copy.
func (r *Remote) bringOwnCopy(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) (_ *corev1.PersistentVolumeClaim, err error) {
	if !r.lists(claim) {
		claim, err = r.setCopies(ctx, claim, append(tie.Copies(claim), r.session.Node))
	}
	if err == nil && there == nil {
		there, err = r.create(ctx, claim)
		r.work.Add(cache.MetaObjectToName(claim))
	}
	return there, err
}

// noteRelease marks an unused copy that a pod is about to be let at. That pod may then come and go while nobody looks.
func (r *Remote) noteRelease(ctx context.Context, there *corev1.PersistentVolumeClaim) (err error) {
	if there.Annotations[tie.Unused] == "0" {
		_, err = r.mark(ctx, there, func(c *corev1.PersistentVolumeClaim) { c.Annotations[tie.Unused] = "1" })
	}
	return err
}

// mayHoldData reports whether a copy that is marked unused has a volume, and a pod was let at it.
func mayHoldData(there *corev1.PersistentVolumeClaim) bool {
	return there.Annotations[tie.Unused] != "0" && there.Spec.VolumeName != ""
}

func (k *Keeper) setCopies(ctx context.Context, claim *corev1.PersistentVolumeClaim, nodes []string) (*corev1.PersistentVolumeClaim, error) {
	return k.patch(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
		if len(nodes) > 0 {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, tie.CopiesAnnotation, strings.Join(nodes, ","))
			controllerutil.AddFinalizer(c, tie.Finalizer)
		} else if delete(c.Annotations, tie.CopiesAnnotation); tie.Node(c) == "" {
			controllerutil.RemoveFinalizer(c, tie.Finalizer)
		}
	})
}

// syncOwnCopy passes a claim's size on to its copy. It deletes that with the claim, or if the pod that it was made for has gone elsewhere.
func (r *Remote) syncOwnCopy(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) (again bool, err error) {
	ours := there != nil && copies.Is(there) && there.Labels[v1alpha1.SourceIDLabel] == r.sourceID() && there.Annotations[tie.DeletedWith] == string(claim.UID)
	unused := ours && metav1.HasAnnotation(there.ObjectMeta, tie.Unused)
	var keep bool
	switch {
	case reclaimable(claim):
		keep, err = r.retained(ctx, claim)
	case unused && mayHoldData(there):
		_, err = r.mark(ctx, there, func(c *corev1.PersistentVolumeClaim) { delete(c.Annotations, tie.Unused) })
		return true, err
	case !r.isLeft(claim) && (unused || there == nil):
		return true, nil
	case unused:
		if keep, err = r.wouldLeaveADisk(ctx, there); keep {
			return false, err
		}
	case ours:
		return false, r.growOwnCopy(ctx, claim, there)
	}
	if err == nil && ours && !keep {
		err = r.deleteCopy(ctx, there)
	}
	if err == nil {
		err = r.unlist(ctx, claim)
	}
	return false, err
}

func (r *Remote) unlist(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	_, err := r.setCopies(ctx, claim, slices.DeleteFunc(tie.Copies(claim), func(node string) bool { return node == r.session.Node }))
	return err
}

func (r *Remote) growOwnCopy(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) error {
	asked := *claim.Spec.Resources.Requests.Storage()
	if asked.Cmp(*there.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	_, err := patchClaim(ctx, r.target, there, func(c *corev1.PersistentVolumeClaim) { c.Spec.Resources.Requests[corev1.ResourceStorage] = asked })
	if err != nil {
		r.warn(claim, reasonResizeFailed, r.session.Member().Name+": "+err.Error())
	}
	return err
}
