package join

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/follow/volume"
)

// adoptCopies makes the original's copies this source's, so that they keep their data and addresses.
func (i *inheritance) adoptCopies(ctx context.Context) error {
	if i.declared.Spec.Self {
		return nil
	}
	adopted := 0
	for _, kind := range copies.All {
		if kind.Protective() {
			continue // They select the original's delegates, and the agent removes them after those.
		}
		found, err := ListCopies(ctx, i.source, i.there, i.declared, kind, i.oldLabels())
		if err != nil {
			return err
		}
		for _, object := range found {
			err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return i.adopt(ctx, kind, client.ObjectKeyFromObject(&object)) })
			if client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("adopt %s %s/%s: %w", kind.Name, object.Namespace, object.Name, err)
			}
		}
		adopted += len(found)
	}
	i.reportf("%s: copies and volumes adopted: %d", i.declared, adopted)
	return nil
}

// ListCopies returns a target's copies of one kind. The source's own credentials cannot list the
// whole cluster, so they are tried in each of the source's namespaces.
func ListCopies(ctx context.Context, source, there client.Reader, target declared.Target, kind copies.Kind, marks client.MatchingLabels) ([]metav1.PartialObjectMetadata, error) {
	found, err := copies.List(ctx, there, kind, marks, client.InNamespace(target.GetNamespace()))
	if !apierrors.IsForbidden(err) || target.GetNamespace() != "" {
		return found, err
	}
	var namespaces corev1.NamespaceList
	if err := source.List(ctx, &namespaces); err != nil {
		return nil, err
	}
	// If none can be listed, that must not look like an empty list.
	for _, namespace := range namespaces.Items {
		switch more, listErr := copies.List(ctx, there, kind, marks, client.InNamespace(namespace.Name)); {
		case listErr == nil:
			found, err = append(found, more...), nil
		case !apierrors.IsForbidden(listErr):
			return nil, listErr
		}
	}
	return found, err
}

func (i *inheritance) adopt(ctx context.Context, kind copies.Kind, name client.ObjectKey) error {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind.GroupVersionKind())
	if err := i.there.Get(ctx, name, object); err != nil {
		return err
	}
	before, notes := object.DeepCopy(), labels.Merge(object.GetAnnotations(), nil)
	if publisher, published := copies.PublisherOf(object); published {
		if old, replaced := i.oldAccount(); replaced && publisher.User == userOf(old) {
			publisher.User = userOf(i.account())
			notes[copies.PublisherAnnotation] = publisher.String()
		}
	}
	if kind == copies.VolumeClaims {
		if err := i.leadToVolume(ctx, object, notes); err != nil {
			return err
		}
	}
	object.SetAnnotations(notes)
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{v1alpha1.SourceIDLabel: string(i.source.id)}))
	// A source may patch claims, and update the other kinds.
	if kind == copies.VolumeClaims {
		return i.there.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	}
	return i.there.Update(ctx, object)
}

// leadToVolume has the restored claim, which may have a new UID, lead to a copy, and edits the copy's annotations to suit.
func (i *inheritance) leadToVolume(ctx context.Context, copied client.Object, notes labels.Set) error {
	var claim corev1.PersistentVolumeClaim
	if err := i.source.Get(ctx, client.ObjectKeyFromObject(copied), &claim); err != nil || tie.Shared(&claim) {
		return client.IgnoreNotFound(err)
	}
	if untied(&claim) {
		// The backup is older than the tie. The claim's next pod would get an empty volume, anywhere.
		before := claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.VolumeNodeAnnotation, i.declared.Node())
		if err := i.source.Patch(ctx, &claim, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
	}
	if tie.PerCluster(&claim) || tie.Leads(&claim, i.declared.Node(), copied) {
		notes[tie.OriginalUID] = string(claim.UID)
		if notes.Has(tie.DeletedWith) {
			notes[tie.DeletedWith] = string(claim.UID)
		}
	}
	return nil
}

func untied(claim *corev1.PersistentVolumeClaim) bool {
	return tie.Node(claim) == "" && (claim.Spec.VolumeName == "" || volume.HasStandIn(claim)) && !tie.Shared(claim) && !tie.PerCluster(claim)
}

// refuseToGuess fails if the backup is older than a claim's tie, and several targets have a copy of its name.
func refuseToGuess(ctx context.Context, all []*inheritance) error {
	first := map[client.ObjectKey]*inheritance{}
	for _, i := range all {
		found, err := ListCopies(ctx, i.source, i.there, i.declared, copies.VolumeClaims, i.oldLabels())
		if err != nil {
			return fmt.Errorf("list the volumes in %s: %w\nName its context with --target-context %[1]s=CONTEXT", i.declared, err)
		}
		for _, copied := range found {
			key, claim := client.ObjectKeyFromObject(&copied), &corev1.PersistentVolumeClaim{}
			if first[key] == nil {
				first[key] = i
			} else if err := i.source.Get(ctx, key, claim); client.IgnoreNotFound(err) != nil {
				return err
			} else if err == nil && untied(claim) {
				return fmt.Errorf("claim %s has a volume behind both %s and %s: name the right one in its annotation %s",
					key, first[key].declared.Node(), i.declared.Node(), v1alpha1.VolumeNodeAnnotation)
			}
		}
	}
	return nil
}
