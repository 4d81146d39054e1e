package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// drain empties a ClusterTarget as `kubectl drain` does a node, and deletes it.
func (j *joiner) drain(ctx context.Context, target *v1alpha1.ClusterTarget, opts UndoOptions) error {
	if id := target.Status.ClusterID; j.target != nil && id != "" && id != j.target.id {
		return fmt.Errorf("ClusterTarget %s is not the cluster of context %s: name that with --target-context, or add --source-only", j.Name, j.TargetContext)
	}
	if err := j.refuseIfRestored(ctx, *target); err != nil {
		return err
	}
	node, careful := names.VirtualNode("", j.Name), !opts.Force && target.DeletionTimestamp == nil
	if target.DeletionTimestamp == nil {
		harms, err := j.harms(ctx, node, target.Spec.Self)
		switch {
		case opts.Force:
			// Force is for when things are amiss, so a failure to look does not stop it.
			for _, harm := range harms {
				j.reportf("Source: forced, although %s", harm)
			}
		case err != nil:
			return err
		case len(harms) > 0:
			return fmt.Errorf("ClusterTarget %s is left as it is, because:\n  %s\nSee to these, or add --force", j.Name, strings.Join(harms, "\n  "))
		}
	}
	if opts.DryRun {
		j.reportf("Source: ClusterTarget %s would be deleted, and its pods evicted: %d", j.Name, PodsOn(ctx, j.source, node))
		return nil
	}
	// The proxy's own drain of a deleted target overrides budgets in the end.
	if careful {
		if err := j.evictAll(ctx, node); err != nil {
			return err
		}
	}
	if err := j.source.Delete(ctx, target); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete ClusterTarget %s in the source: %w", j.Name, err)
	}
	reported := 0
	err := await(ctx, func() error {
		if err := j.source.Get(ctx, client.ObjectKeyFromObject(target), &v1alpha1.ClusterTarget{}); err != nil {
			return client.IgnoreNotFound(err)
		}
		if count := PodsOn(ctx, j.source, node); count != reported && count > 0 {
			reported = count
			j.reportf("Source: draining %s; pods left: %d", j.Name, count)
		}
		return errors.New("it is still draining; run this again to go on waiting")
	})
	if err != nil {
		return fmt.Errorf("wait for ClusterTarget %s to go: %w", j.Name, err)
	}
	j.reportf("Source: ClusterTarget %s is drained and deleted", j.Name)
	return nil
}

// harms names all that the removal of a virtual node would harm. It changes nothing.
func (j *joiner) harms(ctx context.Context, node string, self bool) (harms []string, _ error) {
	pods, err := j.evictable(ctx, node)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		if harm, err := j.evict(ctx, &pod, metav1.DryRunAll); err != nil {
			return harms, err
		} else if harm != "" {
			harms = append(harms, harm)
		}
	}
	var claims corev1.PersistentVolumeClaimList
	if err := j.source.List(ctx, &claims); err != nil {
		return harms, fmt.Errorf("list the claims in the source: %w", err)
	}
	for _, claim := range claims.Items {
		if tie.Node(&claim) == node && tie.ProvisionalOf(&claim) == nil && !self {
			harms = append(harms, fmt.Sprintf("claim %s/%s has its data there, which no pod could then reach", claim.Namespace, claim.Name))
		}
	}
	return harms, nil
}

// evictAll cordons a virtual node, and returns when each of its pods is being deleted.
func (j *joiner) evictAll(ctx context.Context, node string) error {
	cordon := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"unschedulable": true}}`))
	if err := j.source.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, cordon); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cordon node %s: %w", node, err)
	}
	reported := sets.New[string]()
	err := await(ctx, func() error {
		pods, err := j.evictable(ctx, node)
		var harms []string
		for _, pod := range pods {
			harm, evictErr := j.evict(ctx, &pod)
			if err = cmp.Or(err, evictErr); harm != "" {
				harms = append(harms, harm)
			}
		}
		if err != nil || len(harms) == 0 {
			return err
		}
		for _, harm := range harms {
			if !reported.Has(harm) {
				reported.Insert(harm)
				j.reportf("Source: waiting, as %s", harm)
			}
		}
		time.Sleep(time.Second)
		return errors.New(strings.Join(harms, "; "))
	})
	if err != nil {
		return fmt.Errorf("evict the pods of ClusterTarget %s: %w\nIt is cordoned: run this again, add --force, or run `kubectl uncordon %s`", j.Name, err, node)
	}
	return nil
}

// evictable returns the proxy pods on a virtual node that have neither ended nor been deleted.
func (j *joiner) evictable(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := j.source.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("list the pods on node %s: %w", node, err)
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return protocol.ClaimOf(&pod) == nil || pod.DeletionTimestamp != nil || podstatus.Terminal(&pod.Status)
	}), nil
}

// evict evicts a pod, or says what harm that would do.
func (j *joiner) evict(ctx context.Context, pod *corev1.Pod, dryRun ...string) (harm string, err error) {
	name := client.ObjectKeyFromObject(pod)
	if metav1.GetControllerOfNoCopy(pod) == nil {
		return fmt.Sprintf("pod %s has no controller, so nothing would re-create it", name), nil
	}
	err = j.source.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}})
	if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
		return fmt.Sprintf("pod %s may not be evicted: %s", name, cause.Message), nil
	}
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return "", fmt.Errorf("evict pod %s: %w", name, err)
	}
	return "", nil
}

// PodsOn counts the pods on a virtual node that have not ended. It is for messages, so
// it counts none if it cannot see them.
func PodsOn(ctx context.Context, source client.Reader, node string) int {
	var pods corev1.PodList
	if node == "" || source.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}) != nil {
		return 0
	}
	return len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return podstatus.Terminal(&pod.Status) }))
}
