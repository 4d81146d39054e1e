package volume

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// secondVolumeLabel marks a tied claim that has a volume in the source too. The chart's
// policy keeps local pods from that one.
const secondVolumeLabel = "outrigger.dev/second-volume"

var errOfferEnded = errors.New("the offer ended before its volumes were tied to the target")

// Bring ties each of a pod's claims to the target, by a conditional write, and only then
// copies it. A target that would refuse any of them becomes the home of none, and a claim whose
// tie has to be undone first is left to BeforeRelease. It names the target's own claims that the pod will use, and calls
// progress after each step, which reports whether the offer still stands.
func (r *Remote) Bring(ctx context.Context, pod *corev1.Pod, progress func() bool) (standIns []string, err error) {
	type pair struct{ claim, there *corev1.PersistentVolumeClaim }
	var following []pair
	for _, name := range ClaimNames(pod) {
		ref := copies.Ref{Kind: copies.VolumeClaims, Namespace: pod.Namespace, Name: name}
		claim, there, err := r.read(ctx, cache.NewObjectName(pod.Namespace, name))
		later := claim != nil && r.awaitsUndoing(claim)
		if later {
			claim = Untied(claim)
		}
		if err == nil {
			err = r.vet(ctx, name, claim, there)
		}
		if err != nil {
			return nil, asRefusal(ref, err)
		}
		if progress(); claim != nil && !tie.Shared(claim) && !later {
			following = append(following, pair{claim, there})
		}
		if there != nil && !copies.Is(there) {
			if claim == nil && copies.Early(pod, time.Now()) {
				return nil, copies.ErrEarly
			}
			standIns = append(standIns, ref.String())
		}
	}
	for _, p := range following {
		if !progress() {
			return nil, errOfferEnded
		}
		if _, _, err := r.bring(ctx, p.claim, p.there); err != nil {
			return nil, asRefusal(copies.Ref{Kind: copies.VolumeClaims, Name: p.claim.Name}, err)
		}
	}
	return standIns, nil
}

func asRefusal(ref copies.Ref, err error) error {
	if refusal := copies.RefusalOf(ref, err); refusal != nil {
		return refusal
	}
	return err
}

// vet says why a pod cannot have a claim in the target. It writes nothing.
func (r *Remote) vet(ctx context.Context, name string, claim, there *corev1.PersistentVolumeClaim) error {
	state := r.session.State()
	switch {
	case claim == nil && there == nil:
		return copies.Refuse("claim %s exists neither there nor in the source", name)
	case claim == nil && copies.Is(there):
		return copies.Refuse("claim %s is missing in the source, and the one there is the copy of another: create the claim, with the annotation %s=%s to use that data",
			name, v1alpha1.VolumeNodeAnnotation, state.Node)
	case claim == nil, tie.Shared(claim):
		return nil
	}
	if cause := Barred(claim, state); cause != "" {
		return &copies.Refusal{Cause: errors.New(cause)}
	}
	if state.Spec.Self {
		return nil
	}
	refusal := judge(claim, there, r.sourceID(), state.Node)
	if r.needsOwnCopy(claim) {
		refusal = judgeOwnCopy(claim, there)
	}
	if refusal != nil {
		return refusal
	}
	if there != nil {
		return nil
	}
	_, err := r.create(ctx, claim, metav1.DryRunAll)
	return err
}

// bring returns the claim and its copy as they are afterwards.
func (r *Remote) bring(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) (_, _ *corev1.PersistentVolumeClaim, err error) {
	if r.needsOwnCopy(claim) {
		there, err = r.bringOwnCopy(ctx, claim, there)
		return claim, there, err
	}
	if self := r.session.Member().Spec.Self; self && tie.PerCluster(claim) {
		return claim, nil, nil
	} else if self {
		claim, err = r.patch(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, v1alpha1.VolumeNodeAnnotation, r.session.Node)
		})
		return claim, nil, err
	}
	if there == nil {
		if claim, err = r.tie(ctx, claim, nil); err != nil {
			return nil, nil, err
		}
		if there, err = r.create(ctx, claim); err != nil {
			return nil, nil, err
		}
	}
	claim, err = r.tie(ctx, claim, there)
	return claim, there, err
}

// tie records the target on a claim, and the claim there unless that is nil.
func (r *Remote) tie(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	tied := ptr.Deref(tie.Of(claim), tie.Tie{Cluster: r.session.State().Summary.ClusterID})
	// A target that the user chose, or a copy that was there before, is for good.
	if tie.Node(claim) == "" && there == nil {
		tied.Provisional = &tie.Provisional{}
	}
	if tied.Copy == "" && there != nil {
		tied.Copy, tied.Source = there.UID, there.Labels[v1alpha1.SourceIDLabel]
	}
	return r.patch(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, v1alpha1.VolumeNodeAnnotation, r.session.Node)
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, tie.Annotation, tied.String())
		controllerutil.AddFinalizer(c, tie.Finalizer)
		// From now on the source provisions nothing for it, and its scheduler places no local pod that mounts it.
		if c.Spec.VolumeName = cmp.Or(c.Spec.VolumeName, standInPrefix+string(c.UID)); !HasStandIn(c) {
			metav1.SetMetaDataLabel(&c.ObjectMeta, secondVolumeLabel, "true")
		}
	})
}

func (r *Remote) create(ctx context.Context, claim *corev1.PersistentVolumeClaim, dryRun ...string) (*corev1.PersistentVolumeClaim, error) {
	copied := &corev1.PersistentVolumeClaim{Spec: *claim.Spec.DeepCopy()}
	copied.Spec.VolumeName = ""
	if keep, err := r.keepsClass(ctx, claim); err != nil {
		return nil, err
	} else if !keep {
		copied.Spec.StorageClassName = nil
	}
	marks := copies.Marks{Labels: r.session.Labels, Annotations: labels.Set{tie.OriginalUID: string(claim.UID), tie.DeletedWith: string(claim.UID)}}
	if tie.ProvisionalOf(claim) != nil || r.needsOwnCopy(claim) {
		marks.Annotations[tie.Unused] = "0"
	}
	// An old manifest names its class in an annotation, which stays behind.
	if class, found := claim.Annotations[corev1.BetaStorageClassAnnotation]; found {
		copied.Spec.StorageClassName = &class
	}
	copies.SetMetadata(copied, claim, marks, r.session.Member().Spec.Follow.ExcludedKeys)
	return r.target.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, copied, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
}

// keepsClass reports false for the source's default class, if the target has none of its name. A claim
// that named no class has been given that one, and should get the target's default.
func (r *Remote) keepsClass(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	class, err := r.classOf(ctx, claim)
	if err != nil || class == nil || class.Annotations[storageutil.IsDefaultStorageClassAnnotation] != "true" {
		return true, err
	}
	theirs, err := orNil(r.target.StorageV1().StorageClasses().Get(ctx, class.Name, metav1.GetOptions{}))
	if apierrors.IsForbidden(err) {
		return false, copies.Refuse("it does not say whether it has the StorageClass %s of claim %s: upgrade Outrigger there", class.Name, claim.Name)
	}
	return theirs != nil, err
}
