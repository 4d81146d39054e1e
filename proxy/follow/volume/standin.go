package volume

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	standInPrefix = "outrigger-stand-in-"
	// standInDriver exists nowhere. The chart's policy keeps the proxy to the volumes that name it.
	standInDriver = "stand-in.outrigger.dev"

	// NoVolume is the volume of a claim for which the source is to provision none.
	NoVolume = standInPrefix + "none"
)

// resizeConditions are those that a claim takes from its copy.
var resizeConditions = []corev1.PersistentVolumeClaimConditionType{
	corev1.PersistentVolumeClaimResizing, corev1.PersistentVolumeClaimFileSystemResizePending,
	corev1.PersistentVolumeClaimControllerResizeError, corev1.PersistentVolumeClaimNodeResizeError,
}

// HasStandIn reports whether a claim names a stand-in as its volume.
func HasStandIn(claim *corev1.PersistentVolumeClaim) bool {
	return strings.HasPrefix(claim.Spec.VolumeName, standInPrefix)
}

func growing(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
}

// standInOf returns nil unless the claim's stand-in exists, and is meant for a claim of its name.
func (k *Keeper) standInOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	if !HasStandIn(claim) {
		return nil, nil
	}
	volume, err := orNil(k.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{}))
	if volume == nil || volume.Spec.ClaimRef != nil && (volume.Spec.ClaimRef.Namespace != claim.Namespace || volume.Spec.ClaimRef.Name != claim.Name) {
		return nil, err
	}
	return volume, nil
}

// standInFor returns a volume that no node can mount. Its class may be nil.
func standInFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		// The annotation keeps the volume controller from trying to delete what is behind it.
		ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName, Annotations: map[string]string{storagehelpers.AnnDynamicallyProvisioned: standInDriver}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: standInDriver, VolumeHandle: claim.Spec.VolumeName}},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              storagehelpers.GetPersistentVolumeClaimClass(claim),
			PersistentVolumeReclaimPolicy: policyOf(class),
			// It says where the data is, in a label that no node has.
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: v1alpha1.VolumeNodeAnnotation, Operator: corev1.NodeSelectorOpIn, Values: []string{tie.Node(claim)}}},
			}}}},
		},
	}
}

func policyOf(class *storagev1.StorageClass) corev1.PersistentVolumeReclaimPolicy {
	if class == nil {
		return corev1.PersistentVolumeReclaimDelete
	}
	return ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
}

// mirror passes a claim's size on to its bound copy, and shows the outcome. It reports whether
// the copy has yet to grow.
func (r *Remote) mirror(ctx context.Context, claim, there *corev1.PersistentVolumeClaim) (again bool, err error) {
	asked := *claim.Spec.Resources.Requests.Storage()
	short := asked.Cmp(*there.Status.Capacity.Storage()) > 0
	conditions := slices.DeleteFunc(slices.Clone(there.Status.Conditions), func(c corev1.PersistentVolumeClaimCondition) bool { return !slices.Contains(resizeConditions, c.Type) })
	if short {
		_, err := patchClaim(ctx, r.target, there, func(c *corev1.PersistentVolumeClaim) { c.Spec.Resources.Requests[corev1.ResourceStorage] = asked })
		if apierror.IsRefusal(err) {
			note := text.Truncate(r.session.Member().Name+": "+err.Error(), text.MaxMessage)
			r.warn(claim, reasonResizeFailed, note)
			conditions = []corev1.PersistentVolumeClaimCondition{{Type: corev1.PersistentVolumeClaimControllerResizeError, Status: corev1.ConditionTrue, Message: note}}
		} else if err != nil {
			return false, err
		}
	}
	if !HasStandIn(claim) {
		return false, nil
	}
	if err := r.keepStandIn(ctx, claim, there.Status.Capacity); err != nil || claim.Status.Phase != corev1.ClaimBound {
		return false, err // The binding brings an event.
	}
	_, err = r.patch(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
		own := slices.DeleteFunc(c.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool { return slices.Contains(resizeConditions, c.Type) })
		c.Status.Capacity, c.Status.Conditions = there.Status.Capacity, slices.Concat(own, conditions)
	}, "status")
	return short, err
}

// keepStandIn makes the volume to which the source's volume controller then binds the claim.
func (k *Keeper) keepStandIn(ctx context.Context, claim *corev1.PersistentVolumeClaim, capacity corev1.ResourceList) error {
	existing, err := k.standInOf(ctx, claim)
	if err != nil {
		return err
	}
	wanted := existing.DeepCopy()
	if existing == nil {
		class, err := k.classOf(ctx, claim)
		if err != nil {
			return err
		}
		wanted = standInFor(claim, class)
	}
	// A restore gives the claim a new UID.
	if wanted.Spec.Capacity = capacity; wanted.Spec.ClaimRef == nil || wanted.Spec.ClaimRef.UID != claim.UID {
		wanted.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: copies.VolumeClaims.Name, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	}
	switch volumes := k.Client.CoreV1().PersistentVolumes(); {
	case existing == nil:
		_, err = volumes.Create(ctx, wanted, metav1.CreateOptions{})
	case !equality.Semantic.DeepEqual(existing, wanted):
		_, err = volumes.Update(ctx, wanted, metav1.UpdateOptions{})
	}
	return client.IgnoreAlreadyExists(err)
}
