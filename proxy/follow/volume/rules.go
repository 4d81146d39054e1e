package volume

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/state"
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

// Barred returns why a claim that is not shared keeps its pods from a target, or "".
func Barred(claim *corev1.PersistentVolumeClaim, target *fleet.State) string {
	home, tied, policy := tie.Node(claim), tie.Of(claim), claim.Annotations[v1alpha1.VolumeAnnotation]
	switch {
	case policy != "" && policy != v1alpha1.VolumeFollow && policy != v1alpha1.VolumePerCluster:
		return fmt.Sprintf("claim %s has %s=%q: use %s, %s or %s", claim.Name, v1alpha1.VolumeAnnotation, policy, v1alpha1.VolumeFollow, v1alpha1.VolumePerCluster, v1alpha1.VolumeShared)
	case claim.DeletionTimestamp != nil:
		return fmt.Sprintf("claim %s is being deleted", claim.Name)
	case tie.PerCluster(claim) && home != target.Node && !target.Spec.Self:
		return uncopyable(claim)
	case tie.PerCluster(claim) && target.Spec.Self && !HasStandIn(claim):
		return ""
	case home != "" && home != target.Node:
		return Behind(claim.Name, home)
	case tied != nil && target.Summary != nil && tied.Cluster != target.Summary.ClusterID:
		return gone(claim, fmt.Sprintf("it was in cluster %s, and %s is now another", tied.Cluster, target.Name)).Error()
	case home == "" && target.Spec.Self && WasTied(claim):
		return fmt.Sprintf("claim %s was once tied to another cluster, and can get no volume in this one: delete it and create it again", claim.Name)
	case home != "", target.Spec.Self:
		return ""
	case policy == "" && !WasTied(claim) && (claim.Spec.VolumeName != "" || metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnSelectedNode)):
		return fmt.Sprintf("claim %s has a volume in the source, whose data cannot follow: annotate it %s=%s to start with an empty one, =%s for an empty one in each target, or =%s if each has its own",
			claim.Name, v1alpha1.VolumeAnnotation, v1alpha1.VolumeFollow, v1alpha1.VolumePerCluster, v1alpha1.VolumeShared)
	default:
		return uncopyable(claim)
	}
}

// Behind says that a claim keeps its pods behind a virtual node.
func Behind(claim, node string) string {
	return "the volume of claim " + claim + " is behind " + node
}

// uncopyable returns why no copy of a claim may be made, or "".
func uncopyable(claim *corev1.PersistentVolumeClaim) string {
	switch {
	case toggle.Off(claim, v1alpha1.FollowAnnotation):
		return fmt.Sprintf("claim %s stays in the source, by its annotation %s", claim.Name, v1alpha1.FollowAnnotation)
	case NeedsDataSource(claim):
		return fmt.Sprintf("claim %s is filled from %s %s, which cannot follow: annotate the claim %s=true to use the target's own of that name",
			claim.Name, claim.Spec.DataSourceRef.Kind, claim.Spec.DataSourceRef.Name, v1alpha1.PerClusterAnnotation)
	default:
		return ""
	}
}

// NeedsDataSource reports whether a claim is to be filled from an object of the source.
func NeedsDataSource(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.DataSourceRef != nil && !toggle.On(claim, v1alpha1.PerClusterAnnotation)
}

func gone(claim *corev1.PersistentVolumeClaim, cause string) *copies.Refusal {
	return copies.Refuse("the data of claim %s is gone, as %s: to start afresh with an empty volume, delete the claim and create it again", claim.Name, cause)
}

// judge says why a claim's pods may not use the claim of its name that the target has. If that
// is nil, no refusal means that it is yet to be made.
func judge(claim, there *corev1.PersistentVolumeClaim, sourceID, node string) *copies.Refusal {
	tied := tie.Of(claim)
	made := there != nil && there.Annotations[tie.OriginalUID] == string(claim.UID)
	recorded := tied != nil && tied.Copy != ""
	released := tied == nil && tiedByRelease(claim)
	switch {
	case recorded && (there == nil || there.UID != tied.Copy), released && !made:
		return gone(claim, "its copy there was deleted")
	case there == nil && uncopyable(claim) != "":
		return copies.Refuse("%s", uncopyable(claim))
	case there == nil:
		return nil
	case there.DeletionTimestamp != nil && (recorded || made && tie.Node(claim) != ""):
		return gone(claim, "its copy there is being deleted")
	case there.DeletionTimestamp != nil:
		return copies.Refuse("an earlier claim named %s is still being deleted there", claim.Name)
	}
	holder := there.Labels[v1alpha1.SourceIDLabel]
	changedHands := recorded && holder != tied.Source || !recorded && made
	switch {
	case changedHands && holder != sourceID && holder != "":
		return copies.Refuse("the source %s has taken over the volume of claim %s: to start afresh here, use a claim of another name", holder, claim.Name)
	case recorded, made, tied == nil && tie.Node(claim) != "":
		return nil
	default:
		return copies.Refuse("it has another claim named %s: delete that one, or annotate the source's %s=%s to use its data", claim.Name, v1alpha1.VolumeNodeAnnotation, node)
	}
}

// tiedByRelease tells a tie from before they had UIDs, which is only a node's name, from a
// user's choice of that node. It needs a live claim, as the cache has no managed fields.
func tiedByRelease(claim *corev1.PersistentVolumeClaim) bool {
	return tie.Node(claim) != "" && !HasStandIn(claim) && slices.ContainsFunc(claim.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == names.Proxy })
}

// goesWith reports whether the claim in a target is this source's to delete with its original.
func goesWith(claim, there *corev1.PersistentVolumeClaim, sourceID string) bool {
	tied := tie.Of(claim)
	return tied != nil && (tied.Copy == "" || tied.Copy == there.UID) &&
		copies.Is(there) && there.Labels[v1alpha1.SourceIDLabel] == sourceID && there.Annotations[tie.DeletedWith] == string(claim.UID)
}

// reclaimable reports whether only our finalizer holds a deleted claim. Any other, such as the one
// that waits for its pods, would keep a local volume too.
func reclaimable(claim *corev1.PersistentVolumeClaim) bool {
	return claim.DeletionTimestamp != nil && slices.Equal(claim.Finalizers, []string{tie.Finalizer})
}

// WasTied reports whether a claim's tie has been undone. It still names its stand-in, as that field cannot change.
func WasTied(claim *corev1.PersistentVolumeClaim) bool {
	return tie.Node(claim) == "" && claim.Spec.VolumeName == standInPrefix+string(claim.UID) && claim.Status.Phase != corev1.ClaimBound
}

// Untied returns a claim as it will be if its tie is undone.
func Untied(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	claim = claim.DeepCopy()
	untie(claim)
	return claim
}

func untie(claim *corev1.PersistentVolumeClaim) {
	delete(claim.Annotations, v1alpha1.VolumeNodeAnnotation)
	delete(claim.Annotations, tie.Annotation)
	delete(claim.Labels, secondVolumeLabel)
	if len(tie.Copies(claim)) == 0 {
		controllerutil.RemoveFinalizer(claim, tie.Finalizer)
	}
}

// Users returns the entries whose pods mount a claim.
func Users(entries []*state.Entry, claim string) []*state.Entry {
	return slices.DeleteFunc(entries, func(entry *state.Entry) bool {
		return !slices.ContainsFunc(entry.Pod.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim
		})
	})
}

// haveLeft reports whether a claim's pods are done with a target. Pods that wait in the source may be
// offered there again, and each new copy can cost a new disk.
func haveLeft(users []*state.Entry, node string, draining bool) bool {
	elsewhere := false
	for _, user := range users {
		if user.Claim.Node == node || user.Offer.Node == node {
			return false
		}
		elsewhere = elsewhere || len(user.Places()) > 0
	}
	return elsewhere || draining || len(users) == 0
}
