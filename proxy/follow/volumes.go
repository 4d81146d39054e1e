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
	"k8s.io/apimachinery/pkg/runtime"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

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
// only then copies it. So one claim never has a volume in two targets.
func (o *Outpost) bringVolumes(ctx context.Context, pod *corev1.Pod) error {
	claims, member := o.Client.CoreV1().PersistentVolumeClaims(pod.Namespace), o.session.Member()
	for _, name := range ClaimNames(pod) {
		claim, err := claims.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && Shared(claim) {
			continue
		}
		if err != nil {
			return err
		}
		if why := Barred(claim, member); why != "" {
			return &Refusal{errors.New(why)}
		}
		k := key{volumeClaims, pod.Namespace, name}
		if claim.Annotations[v1alpha1.VolumeNodeAnnotation] == "" {
			// A target that would refuse the claim must not become its home.
			if err = o.copyClaim(ctx, k, claim, metav1.DryRunAll); err == nil {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.VolumeNodeAnnotation, member.Node)
				claim, err = claims.Update(ctx, claim, metav1.UpdateOptions{})
			}
		}
		if err == nil {
			err = o.copyClaim(ctx, k, claim)
		}
		if refusal := refusalOf(k, err); refusal != nil {
			return refusal
		} else if err != nil {
			return err
		}
	}
	return nil
}

// copyClaim leaves a claim that the target has as it is.
func (o *Outpost) copyClaim(ctx context.Context, k key, claim *corev1.PersistentVolumeClaim, dryRun ...string) error {
	if o.session.Member().Spec.Self {
		return nil
	}
	if existing, err := get(ctx, o.clientFor(k), k.name); existing != nil || err != nil {
		return err
	}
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
	_, err = o.clientFor(k).Create(ctx, k.kind.copyOf(&unstructured.Unstructured{Object: original}, nil, o.session.Labels),
		metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	return client.IgnoreAlreadyExists(err)
}
