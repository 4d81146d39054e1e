package targets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/podranges"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/proxy/placement/topology"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

const (
	// finalizer keeps a deleted Target, and so its credentials, while it drains.
	finalizer = "outrigger.dev/drain"
	// pollInterval applies while a target waits for something that sends no event.
	pollInterval = time.Second

	reasonConnected     = "Connected"
	reasonNodeNameTaken = "NodeNameTaken"
)

// Controller keeps the fleet and the virtual nodes as the targets declare them.
type Controller struct {
	Options
	lifetime context.Context
	client   client.Client
	keyring  *keyring
	excluded exclusions
	// leadingSince returns the time of its first call.
	leadingSince func() time.Time
}

// Reconcile takes the name of a virtual node.
func (r *Controller) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	result, err := r.reconcile(ctx, request.Name)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil // A cache is behind.
	}
	return result, err
}

func (r *Controller) reconcile(ctx context.Context, node string) (ctrl.Result, error) {
	select {
	case <-r.Synced:
	case <-ctx.Done():
		return ctrl.Result{}, fmt.Errorf("waiting for the caches of pods and nodes: %w", ctx.Err())
	}
	r.leadingSince()
	found, err := declared.List(ctx, r.client, client.MatchingFields{byNode: node})
	if err != nil {
		return ctrl.Result{}, err
	}
	if len(found) == 0 {
		return ctrl.Result{}, r.remove(ctx, node)
	}
	target := found[0]
	deleted := target.GetDeletionTimestamp() != nil
	if deleted && !controllerutil.ContainsFinalizer(target, finalizer) {
		return ctrl.Result{}, r.remove(ctx, node)
	}
	access, err := r.enrol(ctx, target)
	if err != nil {
		return ctrl.Result{}, err
	}
	metrics.Expect(node)
	scaleUps := r.State.MergeScaleUps(node, target.Status.ScaleUps, time.Now())
	r.Fleet.Set(r.lifetime, r.memberOf(target), access)
	state, now := r.Fleet.Get(node), time.Now()
	if deleted && r.drained(state, now) {
		if err := r.remove(ctx, node); err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, r.patch(ctx, target, func() { controllerutil.RemoveFinalizer(target, finalizer) })
	}

	problem := state.NotReady()
	described := r.describe(target, state, now)
	synced, err := r.Nodes.Sync(ctx, described)
	r.announce(target, described, synced.Turned)
	switch {
	case errors.Is(err, virtualnode.ErrNameTaken):
		problem = &fleet.Problem{Reason: reasonNodeNameTaken, Message: err.Error() + ": give the target another name"}
	case err != nil:
		return ctrl.Result{}, err
	case problem == nil && !synced.Current && !meta.IsStatusConditionTrue(target.Status.Conditions, v1alpha1.ConditionReady):
		// Ready promises a node that shows the target's room. Its event is on the way.
		return ctrl.Result{RequeueAfter: pollInterval}, nil
	}

	result := ctrl.Result{RequeueAfter: synced.RecheckIn}
	if deleted || !synced.Current || state.Problem != nil {
		result.RequeueAfter = pollInterval
	} else if target.Spec.ClusterProfile != nil {
		result.RequeueAfter = min(profileInterval, cmp.Or(synced.RecheckIn, profileInterval))
	}
	if left := r.State.Rejection(node).Until.Sub(now); left > 0 {
		result.RequeueAfter = min(left, cmp.Or(result.RequeueAfter, left))
	}
	return result, r.report(ctx, target, state, problem, scaleUps)
}

// enrol gives a target its finalizer and the name of its source, and returns the way in.
// A restored source has none, so it does no harm beside its original.
func (r *Controller) enrol(ctx context.Context, target declared.Target) (fleet.Access, error) {
	access, err := r.keyring.accessTo(ctx, target)
	if err != nil {
		return access, err
	}
	self, joined := r.Fleet.SourceID(), target.JoinedTo(access.Config())
	// Credentials that have yet to be restored may name another source.
	if access.Usable() {
		joined = cmp.Or(joined, self)
	}
	if joined != "" && joined != self {
		access = fleet.NoAccess(fleet.ReasonSourceRestored, declared.Restored(joined))
	}
	return access, r.patch(ctx, target, func() {
		if controllerutil.AddFinalizer(target, finalizer); joined != "" {
			target.SetAnnotations(labels.Merge(target.GetAnnotations(), labels.Set{v1alpha1.JoinedSourceAnnotation: string(joined)}))
		}
	})
}

func (r *Controller) memberOf(target declared.Target) fleet.Member {
	member := fleet.Member{
		Node:      target.Node(),
		Name:      target.GetName(),
		Namespace: target.GetNamespace(),
		Labels:    target.GetLabels(),
		Spec:      *target.Spec,
		ClusterID: target.Status.ClusterID,

		Accelerators: target.Status.Accelerators, StoredPodRanges: target.Status.PodRanges,
	}
	if deleted := target.GetDeletionTimestamp(); deleted != nil {
		// Time in which nobody was draining it does not count against its pods.
		member.DrainingSince = slices.MaxFunc([]time.Time{deleted.Time, r.leadingSince()}, time.Time.Compare)
	}
	return member
}

func (r *Controller) describe(target declared.Target, state *fleet.State, now time.Time) *virtualnode.Target {
	described := &virtualnode.Target{
		Node:      state.Node,
		Name:      state.Name,
		Namespace: state.Namespace,
		Labels:    target.GetLabels(),
		Summary:   state.Summary,
		Requested: r.Fleet.Requested(state),
		Endpoint:  r.Endpoint,
		Handover:  handover{r, target},

		ClusterLabels: target.Spec.ClusterLabels,
	}
	// Only labels that the nodes there have, or any pod's author could label the virtual node.
	nodes := topology.Target{Summary: state.Summary, Declared: target.Spec.ScaleUp.Pools}
	described.TopologyKeys = slices.DeleteFunc(r.State.TopologyKeys(state.Node), func(key string) bool { return !nodes.OnNodes(key) })
	described.Excluded = r.excluded.of(target)
	switch {
	case state.Problem == nil, state.Problem.Reason == fleet.ReasonAgentMissing, state.Problem.Reason == fleet.ReasonBusy, state.Problem.Reason == fleet.ReasonResponseTooLarge:
		described.Contact = virtualnode.Reachable
	case !state.FailingSince.IsZero() && now.Sub(state.FailingSince) >= r.SilenceTimeout:
		described.Contact, described.Problem = virtualnode.Silent, state.Problem.Message
	}
	return described
}

// drained reports whether a deleted target has nothing left to wait for. The
// dispatcher ends its pods in bounded time, whatever the cluster does.
func (r *Controller) drained(state *fleet.State, now time.Time) bool {
	if r.Dispatcher.HasPods(state.Node) {
		return false
	}
	// What is left there cannot be seen during an outage, which may be a short one.
	unreachable := state.Problem != nil && state.Problem.Reason == fleet.ReasonUnreachable
	outage := unreachable && state.ClusterID != "" && now.Sub(state.FailingSince) < r.SilenceTimeout
	unswept := len(r.State.NamespacesWithChaperons(state.Node)) > 0 || r.Dispatcher.Follower.HasCopies(state.Node) || r.Dispatcher.Volumes.HasProvisional(state.Node) ||
		state.Connecting() || outage
	return !unswept || now.Sub(state.DrainingSince) >= r.Dispatcher.DrainTimeout
}

func (r *Controller) remove(ctx context.Context, node string) error {
	r.forget(node)
	return r.Nodes.Remove(ctx, node)
}

func (r *Controller) forget(node string) {
	r.Fleet.Remove(node)
	r.State.ForgetScaleUps(node)
	r.keyring.forget(node)
	r.excluded.forget(node)
	metrics.Forget(node)
}

func (r *Controller) patch(ctx context.Context, target declared.Target, edit func()) error {
	before := target.DeepCopyObject().(client.Object)
	if edit(); equality.Semantic.DeepEqual(before, target.Object) {
		return nil
	}
	return r.client.Patch(ctx, target.Object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (r *Controller) report(ctx context.Context, target declared.Target, state *fleet.State, problem *fleet.Problem, scaleUps []v1alpha1.ScaleUpRecord) error {
	before := target.Status.DeepCopy()
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: target.GetGeneration(),
		Reason: reasonConnected, Message: "the target takes pods",
	}
	if problem != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, problem.Reason, problem.Message
	}
	// A restart or new credentials are no news until the first attempt has ended.
	if old := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady); old == nil || ready.Reason != fleet.ReasonConnecting {
		meta.SetStatusCondition(&target.Status.Conditions, ready)
	}
	if rejection := r.State.Rejection(state.Node); time.Now().Before(rejection.Until) {
		meta.SetStatusCondition(&target.Status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionRejectsPods, Status: metav1.ConditionTrue, ObservedGeneration: target.GetGeneration(), Reason: "RejectedByKubelet",
			Message: "it is tried last until " + rejection.Until.UTC().Format(time.RFC3339) + ", or until a pod starts there: " + rejection.Words,
		})
	} else {
		meta.RemoveStatusCondition(&target.Status.Conditions, v1alpha1.ConditionRejectsPods)
	}
	r.reportOverlap(target, state)
	r.excluded.of(target).report(target)
	target.Status.NodeName, target.Status.ScaleUps = state.Node, scaleUps
	if gauge := metrics.TargetReady.WithLabelValues(state.Node); problem == nil {
		gauge.Set(1)
	} else {
		gauge.Set(0)
	}
	switch {
	case state.Problem == nil:
		target.Status.ClusterID, target.Status.AgentVersion = state.Summary.ClusterID, state.Summary.AgentVersion
		target.Status.PodRanges, target.Status.Accelerators = podranges.Parse(state.Summary.PodRanges).Strings(), acceleratorsOf(state, r.Models)
		target.Status.RoundTrip, target.Status.PoolsAtZero = &metav1.Duration{Duration: state.RoundTrip}, poolsAtZero(state.Spec.ScaleUp.Pools, state.Summary.Pools)
	case state.Problem.Reason == fleet.ReasonClusterChanged && !r.Dispatcher.HasPods(state.Node):
		target.Status.ClusterID = ""
	}
	if equality.Semantic.DeepEqual(before, target.Status) {
		return nil
	}
	if old := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady); ready.Reason != fleet.ReasonConnecting && (old == nil || old.Reason != ready.Reason) {
		ctrl.LoggerFrom(ctx).Info("Target's readiness changed", "ready", ready.Status, "reason", ready.Reason, "message", ready.Message)
	}
	return r.client.Status().Update(ctx, target.Object)
}

func (r *Controller) reportOverlap(target declared.Target, state *fleet.State) {
	if state.Spec.PodNetwork != "" || !state.Separate() {
		meta.RemoveStatusCondition(&target.Status.Conditions, v1alpha1.ConditionPodRangesOverlap)
		return
	}
	overlap := metav1.Condition{
		Type: v1alpha1.ConditionPodRangesOverlap, Status: metav1.ConditionTrue, ObservedGeneration: target.GetGeneration(), Reason: "CountsAsSeparate",
		Message: state.Overlap + ", so its pod network counts as Separate, and the source's Services do not list its pods: set spec.podNetwork to Shared if they can be reached",
	}
	if meta.SetStatusCondition(&target.Status.Conditions, overlap) {
		r.Recorder.Eventf(target.Object, nil, corev1.EventTypeWarning, overlap.Type, "Probing", "%s", overlap.Message)
	}
}
