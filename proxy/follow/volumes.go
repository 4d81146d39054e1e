package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// originalUID tells a claim's copy from another claim of its name.
const originalUID = "outrigger.dev/original-uid"

var errOfferEnded = errors.New("the offer ended before its volumes were tied to the target")

// ClaimNames returns a pod's PersistentVolumeClaims. They are sorted, so that two pods
// which race to tie the same ones to different targets meet at the first.
func ClaimNames(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}

// Shared reports whether each target has the claim already, so that it ties a pod to none.
func Shared(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[v1alpha1.VolumeAnnotation] == v1alpha1.VolumeShared
}

// Barred returns why a claim that is not shared keeps its pods from a target, or "".
func Barred(claim *corev1.PersistentVolumeClaim, target *fleet.Member) string {
	switch home, policy := claim.Annotations[v1alpha1.VolumeNodeAnnotation], claim.Annotations[v1alpha1.VolumeAnnotation]; {
	case policy != "" && policy != v1alpha1.VolumeFollow:
		return fmt.Sprintf("claim %s has %s=%q: use %s or %s", claim.Name, v1alpha1.VolumeAnnotation, policy, v1alpha1.VolumeFollow, v1alpha1.VolumeShared)
	case home != "" && home != target.Node:
		return fmt.Sprintf("the volume of claim %s is behind %s", claim.Name, home)
	case home == "" && policy == "" && claim.Spec.VolumeName != "" && !target.Spec.Self:
		return fmt.Sprintf("claim %s has a volume in the source, whose data cannot follow: annotate it %s=%s to start with an empty one, or =%s if each target has its own",
			claim.Name, v1alpha1.VolumeAnnotation, v1alpha1.VolumeFollow, v1alpha1.VolumeShared)
	default:
		return ""
	}
}

// bringVolumes ties each of a pod's claims to the target, by a conditional write, and
// only then copies it. So one claim never has a volume in two targets. A target that
// would refuse any of them becomes the home of none.
func (o *Outpost) bringVolumes(ctx context.Context, pod *corev1.Pod, progress func() bool) error {
	var following []*corev1.PersistentVolumeClaim
	for _, name := range ClaimNames(pod) {
		k := key{volumeClaims, pod.Namespace, name}
		claim, err := o.vetClaim(ctx, k)
		if err != nil {
			return asRefusal(k, err)
		}
		if progress(); claim != nil {
			following = append(following, claim)
		}
	}
	for _, claim := range following {
		if !progress() {
			return errOfferEnded
		}
		k := key{volumeClaims, claim.Namespace, claim.Name}
		var err error
		if claim.Annotations[v1alpha1.VolumeNodeAnnotation] == "" {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.VolumeNodeAnnotation, o.session.Node)
			claim, err = o.Client.CoreV1().PersistentVolumeClaims(k.namespace).Update(ctx, claim, metav1.UpdateOptions{})
		}
		if err == nil && !o.session.Member().Spec.Self {
			err = o.copyClaim(ctx, k, claim)
		}
		if err != nil {
			return asRefusal(k, err)
		}
	}
	return nil
}

func asRefusal(k key, err error) error {
	if refusal := refusalOf(k, err); refusal != nil {
		return refusal
	}
	return err
}

// vetClaim returns a claim that has yet to be tied or copied, or nil if there is nothing to do.
func (o *Outpost) vetClaim(ctx context.Context, k key) (*corev1.PersistentVolumeClaim, error) {
	member := o.session.Member()
	claim, err := o.Client.CoreV1().PersistentVolumeClaims(k.namespace).Get(ctx, k.name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	switch {
	case missing:
	case err != nil || Shared(claim):
		return nil, err
	case Barred(claim, member) != "":
		return nil, &Refusal{errors.New(Barred(claim, member))}
	}
	var existing *unstructured.Unstructured
	if !member.Spec.Self {
		if existing, err = get(ctx, o.clientFor(k), k.name); err != nil {
			return nil, err
		}
	}
	switch {
	case missing && existing == nil:
		return nil, &Refusal{fmt.Errorf("claim %s exists neither there nor in the source", k.name)}
	case missing, existing != nil && claim.Annotations[v1alpha1.VolumeNodeAnnotation] != "":
		return nil, nil
	case existing != nil && existing.GetAnnotations()[originalUID] != string(claim.UID):
		return nil, &Refusal{fmt.Errorf("it has another claim named %s: delete that one, or annotate the source's %s=%s to use its data",
			k.name, v1alpha1.VolumeNodeAnnotation, member.Node)}
	case existing != nil, member.Spec.Self:
		return claim, nil
	default:
		return claim, o.copyClaim(ctx, k, claim, metav1.DryRunAll)
	}
}

// copyClaim leaves a claim that the target has as it is.
func (o *Outpost) copyClaim(ctx context.Context, k key, claim *corev1.PersistentVolumeClaim, dryRun ...string) error {
	claim = claim.DeepCopy()
	// A claim that named no class has been given the source's default. It gets the target's.
	if name := ptr.Deref(claim.Spec.StorageClassName, ""); name != "" {
		class, err := o.Client.StorageV1().StorageClasses().Get(ctx, name, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if err == nil && class.Annotations[storageutil.IsDefaultStorageClassAnnotation] == "true" {
			claim.Spec.StorageClassName = nil
		}
	}
	original, err := runtime.DefaultUnstructuredConverter.ToUnstructured(claim)
	if err != nil {
		return err
	}
	wanted := k.kind.copyOf(&unstructured.Unstructured{Object: original}, nil, o.session.Labels)
	wanted.SetAnnotations(labels.Merge(wanted.GetAnnotations(), labels.Set{originalUID: string(claim.UID)}))
	_, err = o.clientFor(k).Create(ctx, wanted, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	return client.IgnoreAlreadyExists(err)
}
