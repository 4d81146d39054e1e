package protocol

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/translate"
)

// PodAction is a kind of write to a proxy pod.
type PodAction string

// Each of these updates the status, if the pod's resourceVersion is the same.
const (
	TakeClaim    PodAction = "TakeClaim"
	ClearClaim   PodAction = "ClearClaim"
	Explain      PodAction = "Explain"
	Mirror       PodAction = "Mirror"
	Fail         PodAction = "Fail"
	Disrupt      PodAction = "Disrupt"
	MarkNotReady PodAction = "MarkNotReady"
)

// Each of these needs the pod's UID to be the same.
const (
	Bind PodAction = "Bind"
	// Evict deletes the pod gracefully if its disruption budget allows, and Delete
	// in any case.
	Evict  PodAction = "Evict"
	Delete PodAction = "Delete"
	// Remove completes a deletion, as a kubelet does.
	Remove PodAction = "Remove"
)

// PodStep is the next write to a proxy pod. The zero value writes nothing.
type PodStep struct {
	Action PodAction
	Status *corev1.PodStatus
	// Node is what to Bind to.
	Node string
	// GracePeriodSeconds is for Delete. Nil is the pod's own.
	GracePeriodSeconds *int64
}

// Reasons with which the source ends a proxy pod.
const (
	ReasonLost              = "DelegateLost"
	ReasonTargetUnreachable = "TargetUnreachable"
	ReasonTargetDeleted     = "TargetDeleted"
	ReasonGroupNotWhole     = "GroupNotWhole"
)

// ReasonEntryPending is why a pod is not Ready although its delegate is.
const ReasonEntryPending = "EntryPending"

// IsExpelled reports whether a leader has begun to end a pod for the sake of its group.
func IsExpelled(pod *corev1.Pod) bool {
	disruption := podstatus.Condition(&pod.Status, corev1.DisruptionTarget)
	return disruption != nil && disruption.Status == corev1.ConditionTrue && disruption.Reason == ReasonGroupNotWhole
}

// NextForPod decides the next write to the proxy pod.
func NextForPod(v View) PodStep {
	claim := ClaimOf(v.Pod)
	switch {
	case claim == nil && Pending(v.Pod):
		return nextUnclaimed(v)
	case claim == nil:
		return PodStep{}
	case !podstatus.Terminal(&v.Pod.Status):
		return nextClaimed(v, claim)
	case podstatus.HalfDeleted(v.Pod):
		return PodStep{Action: Remove}
	default:
		return PodStep{}
	}
}

func nextUnclaimed(v View) PodStep {
	for _, chaperon := range v.Chaperons {
		// Only a source restored from a backup forgets a claim. The binding stands.
		if chaperon.Spec.Source.PodUID == v.Pod.UID && wasBound(chaperon.PodChaperon) {
			return takeClaim(v, &Offer{Place: placement.Place{Node: chaperon.Node}}, chaperon.PodChaperon)
		}
	}
	last, _ := lastClaim(v.Pod)
	if held := v.held(v.Unclaimed(last)); held != nil {
		return takeClaim(v, v.Offer, held)
	}
	// Most offers are answered at once. To nominate each would cost two writes.
	// A nomination with no claim is someone's hint, and stays.
	return explain(v, v.Pod.Status.NominatedNodeName)
}

func nextClaimed(v View, claim *Claim) PodStep {
	chaperon := v.Claimed(claim)
	var phase v1alpha1.ChaperonPhase
	if chaperon != nil {
		phase = chaperon.Status.Phase
	}
	unbound := v.Pod.Spec.NodeName == ""
	switch {
	case phase == v1alpha1.ChaperonDeclined && unbound:
		// This is the only way in which a claim is ever cleared.
		return PodStep{Action: ClearClaim, Status: withoutClaim(v.Pod, claim, v.Now)}
	case phase == v1alpha1.ChaperonDeclined, phase == v1alpha1.ChaperonLost:
		return fail(v, Cause{ReasonLost, claim.Node + ": " + chaperon.Status.Message})
	case chaperon == nil && v.Vanished != "" && v.Vanished == claim.PodUID:
		return fail(v, Cause{ReasonLost, claim.Node + ": the pod's chaperon " + claim.Chaperon + ", or its namespace, was deleted"})
	case phase != v1alpha1.ChaperonFinished && v.Home.WrittenOff != nil:
		return fail(v, *v.Home.WrittenOff)
	case unbound && v.Pod.DeletionTimestamp != nil:
		return PodStep{}
	case unbound && chaperon != nil && wasBound(chaperon):
		return PodStep{Action: Bind, Node: claim.Node}
	case unbound && outOfPatience(v):
		return fail(v, Cause{ReasonTargetUnreachable, claim.Node + " went silent while it held the pod, and the pod's toleration ran out; the pod may have started there"})
	case unbound:
		return explain(v, claim.Node)
	}
	if disruption := deletedInTarget(chaperon); disruption != nil && v.Pod.DeletionTimestamp == nil {
		return followDeletion(v, chaperon, disruption)
	}
	if v.Pod.DeletionTimestamp == nil && phase != v1alpha1.ChaperonFinished && (v.Expelled || IsExpelled(v.Pod)) {
		return expel(v, Cause{ReasonGroupNotWhole, "its group was not whole within scaleUp.timeout, so the pod is ended for all to start again"})
	}
	if phase != v1alpha1.ChaperonFinished && !v.Home.SilentSince.IsZero() {
		return unready(v)
	}
	if step := mirror(v, chaperon); step.Action != "" {
		return step
	}
	return nextForDrain(v)
}

// unready does for the pod of a silent target what the node lifecycle controller does for that of a silent
// node: Services and disruption budgets stop counting on it. The delegate's next status undoes it.
func unready(v View) PodStep {
	if !podstatus.IsTrue(&v.Pod.Status, corev1.PodReady) {
		return PodStep{}
	}
	status := v.Pod.Status.DeepCopy()
	podstatus.Set(status, corev1.PodCondition{
		Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: ReasonTargetUnreachable, Message: v.Pod.Spec.NodeName + " is silent",
		ObservedGeneration: status.ObservedGeneration,
	}, v.Now)
	return PodStep{Action: MarkNotReady, Status: status}
}

func takeClaim(v View, offer *Offer, chaperon *v1alpha1.PodChaperon) PodStep {
	return PodStep{Action: TakeClaim, Status: withClaim(v.Pod, Claim{
		Place:         offer.Place,
		Policy:        offer.Policy,
		ClusterPolicy: offer.ClusterPolicy,
		Chaperon:      chaperon.Name,
		PodUID:        chaperon.Status.PodUID,
		Since:         metav1.NewTime(v.Now),
		Deadline:      metav1.NewTime(v.Now.Add(offer.Timeout)),
		Grouped:       offer.Grouped,
		StandIns:      offer.StandIns,
	})}
}

func mirror(v View, chaperon *v1alpha1.PodChaperon) PodStep {
	if chaperon == nil || chaperon.Status.PodStatus == nil || v.Mirrored || v.Now.Before(successShownAt(v.Pod, chaperon)) {
		return PodStep{}
	}
	delegate := chaperon.Status.PodStatus
	if exitedCleanly(chaperon) {
		delegate = asSucceeded(delegate)
	}
	if delegate.StartTime == nil && v.Pod.Status.StartTime != nil && !podstatus.Terminal(delegate) {
		return PodStep{} // A new leader's cache may be behind the old leader's.
	}
	status := translate.Status(v.Pod, asReached(v, translate.StatusInSourceNames(delegate, chaperon.Spec.PodPatch)), observedGeneration(v.Pod, chaperon), v.Now)
	podstatus.Remove(status, WaitingCondition)
	if v.ResizeDeferred != "" && !podstatus.Terminal(status) {
		deferred := ptr.Deref(podstatus.Condition(&v.Pod.Status, corev1.PodResizePending), corev1.PodCondition{Type: corev1.PodResizePending})
		deferred.Status, deferred.Reason, deferred.Message, deferred.ObservedGeneration = corev1.ConditionTrue, corev1.PodReasonDeferred, v.ResizeDeferred, v.Pod.Generation
		podstatus.Set(status, deferred, v.Now)
	}
	return ifChanged(v, Mirror, status)
}

// asReached returns a delegate's status as clients in the source would find it. No Service lists a pod that has no address, and
// no rollout or budget counts on one that its Service cannot reach.
func asReached(v View, delegate *corev1.PodStatus) *corev1.PodStatus {
	if !v.Home.Unroutable {
		return delegate
	}
	reached := delegate.DeepCopy()
	reached.PodIP, reached.PodIPs = "", nil
	if ready := podstatus.Condition(reached, corev1.PodReady); v.Home.Unexposed != "" && podstatus.IsTrue(reached, corev1.PodReady) {
		*ready = corev1.PodCondition{
			Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: ReasonEntryPending,
			Message: "the entry of Service " + v.Home.Unexposed + " behind " + v.Pod.Spec.NodeName + " has no address",
		}
	}
	return reached
}

// observedGeneration returns a generation of the proxy pod that the delegate's kubelet has seen, or 0.
func observedGeneration(pod *corev1.Pod, chaperon *v1alpha1.PodChaperon) int64 {
	delegate, generation := chaperon.Status.PodStatus, int64(1)
	// A kubelet before 1.34 does not say what it has seen.
	if update := chaperon.Status.Update; update != nil && (delegate.ObservedGeneration == 0 || delegate.ObservedGeneration >= update.PodGeneration) {
		generation = max(generation, update.SourceGeneration)
	}
	switch {
	case delegate.StartTime == nil:
		return 0
	case pod.DeletionTimestamp != nil && podstatus.Terminal(delegate):
		return pod.Generation
	default:
		return generation
	}
}

func fail(v View, cause Cause) PodStep {
	status := v.Pod.Status.DeepCopy()
	status.Reason, status.Message = cause.Reason, cause.Message
	// A pod that its user deleted was not disrupted.
	if v.Pod.DeletionTimestamp == nil {
		podstatus.Disrupt(status, cause.Reason, cause.Message, v.Now)
	}
	podstatus.Fail(status, v.Now)
	podstatus.Remove(status, WaitingCondition)
	return PodStep{Action: Fail, Status: status}
}

func ifChanged(v View, action PodAction, status *corev1.PodStatus) PodStep {
	if equality.Semantic.DeepEqual(status, &v.Pod.Status) {
		return PodStep{}
	}
	return PodStep{Action: action, Status: status}
}
