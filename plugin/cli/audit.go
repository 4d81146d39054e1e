package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/plugin/join"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/follow"
	"outrigger.dev/outrigger/proxy/follow/exposure"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/translate"
)

// The checks of users' objects. They warn, and never fail.

// holdings are the source's objects that those checks read.
type holdings struct {
	id      types.UID
	targets []declared.Target
	pods    []*corev1.Pod
	// enabled are the namespaces whose pods may opt in.
	enabled []string
	claims  map[client.ObjectKey]*corev1.PersistentVolumeClaim
}

func (c *Cluster) readHoldings(ctx context.Context, targets []declared.Target) (*holdings, error) {
	var namespaces corev1.NamespaceList
	var claims corev1.PersistentVolumeClaimList
	pods, err := c.proxyPods(ctx, "")
	if err := errors.Join(err, c.List(ctx, &namespaces), c.List(ctx, &claims)); err != nil {
		return nil, err
	}
	h := &holdings{targets: targets, pods: pods, claims: map[client.ObjectKey]*corev1.PersistentVolumeClaim{}}
	for _, namespace := range namespaces.Items {
		if namespace.Name == metav1.NamespaceSystem {
			h.id = namespace.UID
		}
		if election.NamespaceEnabled(namespace.Labels) {
			h.enabled = append(h.enabled, namespace.Name)
		}
	}
	for i := range claims.Items {
		h.claims[client.ObjectKeyFromObject(&claims.Items[i])] = &claims.Items[i]
	}
	return h, nil
}

// checkPods lists the pods that an earlier release admitted, and whose successors will fare otherwise.
func (h *holdings) checkPods() []Check {
	var reluctant, large, filled []string
	for _, pod := range h.pods {
		name := "pod " + client.ObjectKeyFromObject(pod).String()
		for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
			if election.IsToggle(key) && toggle.Off(pod, key) {
				reluctant = append(reluctant, fmt.Sprintf("%s has %s: %q, which now means no", name, key, pod.Annotations[key]))
			}
		}
		if template, err := translate.Template(pod); err == nil && sizes.Of(template) > sizes.Template {
			large = append(large, fmt.Sprintf("%s takes %d bytes, and new pods may take %d", name, sizes.Of(template), sizes.Template))
		}
		for _, claimName := range volume.ClaimNames(pod) {
			if claim := h.claims[client.ObjectKey{Namespace: pod.Namespace, Name: claimName}]; claim != nil && tie.Of(claim) == nil && pod.Spec.NodeName == "" && volume.NeedsDataSource(claim) {
				filled = append(filled, fmt.Sprintf("claim %s/%s has a data source, which cannot follow", claim.Namespace, claim.Name))
			}
		}
	}
	var split []string
	for key, claim := range h.claims {
		remote := slices.ContainsFunc(h.targets, func(t declared.Target) bool { return t.Node() == tie.Node(claim) && !t.Spec.Self })
		if remote && tie.Of(claim) == nil && !tie.Shared(claim) && !tie.PerCluster(claim) && claim.Spec.VolumeName != "" {
			split = append(split, fmt.Sprintf("claim %s has a volume here and another behind %s, so local pods will be refused it", key, tie.Node(claim)))
		}
	}
	return slices.Concat(
		warnings("local volumes", "annotate it "+v1alpha1.VolumeAnnotation+"="+v1alpha1.VolumeShared+" if each cluster is meant to have its own", split),
		warnings("annotations", `if you meant yes, write "true" on the pod and in its template`, reluctant),
		warnings("sizes", "move large values to a ConfigMap or a Secret", large),
		warnings("data sources", "annotate the claim "+v1alpha1.PerClusterAnnotation+"=true if each target has its own", filled),
	)
}

// checkCopies compares what the source has in a target with what it should have.
func (c *Cluster) checkCopies(ctx context.Context, t declared.Target, there *Cluster, source *holdings) []Check {
	name := t.String() + ": "
	exposed, exposedErr := c.findExposed(ctx, t, there, client.MatchingLabels{v1alpha1.SourceIDLabel: string(source.id), v1alpha1.SourceNodeLabel: t.Node()})
	differing, differingErr := c.findDiffering(ctx, t, there, source)
	// Those that were made through a Target of another name are among them.
	volumes, volumesErr := join.ListCopies(ctx, c, there, t, copies.VolumeClaims, client.MatchingLabels{v1alpha1.SourceIDLabel: string(source.id)})
	var orphans []string
	for _, copied := range volumes {
		key := client.ObjectKeyFromObject(&copied)
		claim := source.claims[key]
		led := claim != nil && slices.ContainsFunc(source.targets, func(other declared.Target) bool {
			return other.Status.ClusterID == t.Status.ClusterID && tie.Leads(claim, other.Node(), &copied)
		})
		if !led && copied.DeletionTimestamp == nil {
			orphans = append(orphans, "no claim of the source leads to the volume of claim "+key.String())
		}
	}
	checks := slices.Concat(
		there.checkNamespaces(ctx, t, source, name+"namespaces"),
		warnings(name+"publishing", "annotate it "+v1alpha1.PublishAnnotation+"=true if it is to be reached from outside the target", exposed),
		warnings(name+"objects", "rename one of the two, or annotate the source's "+v1alpha1.PerClusterAnnotation+"=true if the target's own is meant", differing),
		warnings(name+"volumes", fmt.Sprintf("delete it there, or use its data with a new claim of its name, annotated %s=%s", v1alpha1.VolumeNodeAnnotation, t.Node()), orphans),
	)
	if err := errors.Join(exposedErr, differingErr, volumesErr); err != nil {
		return append(checks, skipped("%v", err).named(name+"copies"))
	}
	if len(checks) == 0 {
		return []Check{passed("none needs attention").named(name + "copies")}
	}
	return checks
}

// findExposed names the Services and Ingresses whose copies are reached from outside, although nobody asked.
func (c *Cluster) findExposed(ctx context.Context, t declared.Target, there *Cluster, marks client.MatchingLabels) (found []string, err error) {
	for _, kind := range []copies.Kind{copies.Services, copies.Ingresses} {
		listed, err := join.ListCopies(ctx, c, there, t, kind, marks)
		if err != nil {
			return nil, err
		}
		for _, object := range listed {
			ref := copies.Ref{Kind: kind, Namespace: object.Namespace, Name: object.Name}
			original, copied, err := c.readPair(ctx, there, ref)
			if err != nil {
				return nil, err
			}
			if original != nil && copied != nil && !exposure.Asked(original) && (kind == copies.Ingresses || exposure.Reachable(copied)) {
				found = append(found, fmt.Sprintf("%s %s/%s has not asked to be published, so its copy will not be reached from outside", kind.Name, ref.Namespace, ref.Name))
			}
		}
	}
	return found, nil
}

// findDiffering names the objects of the pods in a target that keep new pods from it.
func (c *Cluster) findDiffering(ctx context.Context, t declared.Target, there *Cluster, source *holdings) (found []string, err error) {
	refs := sets.New[copies.Ref]()
	for _, pod := range source.pods {
		if claim := protocol.ClaimOf(pod); claim != nil && claim.Node == t.Node() {
			refs.Insert(copies.ReferredToBy(pod)...)
		}
	}
	for ref := range refs {
		original, theirs, err := c.readPair(ctx, there, ref)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		if theirs != nil && theirs.GetLabels()[v1alpha1.SourceIDLabel] != string(source.id) && follow.JudgeStandIn(ref, original, theirs, t.Spec.Follow.ExcludedKeys) != nil {
			found = append(found, fmt.Sprintf("%s %s/%s differs from the one there, so new pods that use it pass that target over", ref.Kind.Name, ref.Namespace, ref.Name))
		}
	}
	return found, nil
}

// readPair returns an object of the source and its namesake in a target. Either may be nil.
func (c *Cluster) readPair(ctx context.Context, there *Cluster, ref copies.Ref) (original, theirs *unstructured.Unstructured, err error) {
	read := func(cluster *Cluster) (*unstructured.Unstructured, error) {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(ref.Kind.GroupVersionKind())
		if err := cluster.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return object, nil
	}
	if original, err = read(c); err == nil {
		theirs, err = read(there)
	}
	return original, theirs, err
}
