// Package chaperon is the target's half of the hold, claim, release protocol:
// it makes a pod for each PodChaperon, and reports what becomes of it.
package chaperon

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// View is what the agent sees under one name. Any of it may be stale.
type View struct {
	// Chaperon and Pod are nil when there is none.
	Chaperon *v1alpha1.PodChaperon
	Pod      *corev1.Pod
	// ScaleUp is the autoscaler's last word on Pod, if any. It holds until ScaleUpUntil, unless that is zero.
	ScaleUp      *v1alpha1.ScaleUpVerdict
	ScaleUpUntil time.Time
	// Events are about Pod.
	Events []*corev1.Event
	// OnNewNode is set when Pod has just been bound, after a wait, to a node that is younger than it.
	OnNewNode bool
	// Closed is set when the namespace is not open to the chaperon's source.
	Closed bool
	Now    time.Time
}

// Action is a kind of write.
type Action string

// The agent's writes, each with the precondition that makes it safe when late.
const (
	// Rest takes no step of the protocol. That is when later changes of the pod are applied.
	Rest Action = ""
	// Hold creates the pod behind the gate. It needs none: the pod cannot run.
	Hold Action = "Hold"
	// Report updates the chaperon's status, if its resourceVersion is the same.
	Report Action = "Report"
	// Ungate removes the gate, if the pod's UID is the same.
	Ungate Action = "Ungate"
	// LeaveRequest lets a pod whose ProvisioningRequest has brought no node ask for one by itself.
	LeaveRequest Action = "LeaveRequest"
	// Bind gives the released pod the node that its author named, if its UID is the same.
	Bind Action = "Bind"
	// Withdraw deletes the unbound pod, if its UID and resourceVersion are the
	// same. Either this or the scheduler's binding wins.
	Withdraw Action = "Withdraw"
	// Delete deletes the pod, if its UID is the same.
	Delete Action = "Delete"
	// LetGo removes the finalizer, if the pod's UID is the same.
	LetGo Action = "LetGo"
)

// Step is the next write.
type Step struct {
	Action Action
	// Status is what to Report.
	Status v1alpha1.PodChaperonStatus
	// Annotations are set by Ungate.
	Annotations map[string]string
	// GracePeriodSeconds is for Delete. Nil is the pod's own.
	GracePeriodSeconds *int64
	// Confirm marks a step that rests on something being absent, which a cache
	// cannot prove. It is taken only if a live view leads to it too.
	Confirm bool
	// RecheckIn, unless it is zero, is when events that were put off fall due, the autoscaler's verdict changes, or a request for a permit lapses.
	RecheckIn time.Duration
}

// Next decides the agent's next write.
func Next(v View) Step {
	chaperon, pod := v.Chaperon, v.Pod
	if pod != nil && !speaksFor(chaperon, pod) {
		if step := discard(pod); step.Action != Rest {
			return step
		}
		pod = nil
	}
	switch {
	case chaperon == nil:
		return Step{}
	case chaperon.Status.Phase.Final():
		// The verdict is stored, so the pod need no longer be kept as evidence.
		if pod != nil && hasFinalizer(pod) {
			return Step{Action: LetGo}
		}
		return Step{}
	case pod == nil:
		return nextWithoutPod(v)
	case pod.Spec.NodeName != "":
		return nextForDelegate(v)
	case chaperon.Status.Phase == v1alpha1.ChaperonBound:
		return Step{} // The pod's cache is behind the chaperon's.
	case pod.DeletionTimestamp != nil:
		return report(v, declined(chaperon, pod))
	default:
		return nextForUnbound(v)
	}
}

func nextWithoutPod(v View) Step {
	switch chaperon := v.Chaperon; {
	case chaperon.Status.PodUID != "":
		step := report(v, lost(chaperon))
		step.Confirm = true
		return step
	case takenBack(chaperon):
		return report(v, declined(chaperon, nil))
	case v.Pod != nil && madeByAgent(v.Pod):
		return Step{} // An earlier pod of this name is on its way out.
	case v.Closed:
		step := Refused(v, errClosed(chaperon))
		step.Confirm = true
		return step
	default:
		return Step{Action: Hold}
	}
}

func nextForUnbound(v View) Step {
	chaperon, pod := v.Chaperon, v.Pod
	released := chaperon.Spec.Release == pod.UID
	switch {
	case takenBack(chaperon), releaseRefused(chaperon), podstatus.Terminal(&pod.Status), declinesWhenFull(chaperon, pod), overQuota(pod) != nil:
		return Step{Action: Withdraw}
	case v.Closed:
		step := RefusedRelease(v, errClosed(chaperon))
		step.Confirm = true
		return step
	case !released && !hasGate(pod):
		// Someone else opened the gate, and the pod may yet be claimed elsewhere.
		return Step{Action: Withdraw, Confirm: true}
	case released && hasGate(pod):
		return Step{Action: Ungate}
	case released && len(pod.Spec.SchedulingGates) == 0 && chaperon.Spec.NodeName != "" && pod.Spec.SchedulerName == ownScheduler:
		return Step{Action: Bind}
	default:
		step := report(v, unbound(pod, v.ScaleUp))
		step.RecheckIn = max(0, v.ScaleUpUntil.Sub(v.Now))
		return step
	}
}

func nextForDelegate(v View) Step {
	status := bound(v.Chaperon, v.Pod, v.Now)
	status.OnNewNode = v.OnNewNode || v.Chaperon.Status.OnNewNode
	status.Warnings = withWarnings(v.Chaperon.Status.Warnings, v.Events)
	if stop := v.Chaperon.Spec.Stop; stop != nil && !status.Phase.Final() && hastens(stop, v.Pod) {
		return Step{Action: Delete, GracePeriodSeconds: stop.GracePeriodSeconds}
	}
	request, lapsesIn := standingRequest(v)
	status.Eviction = request
	// A start brings several events within moments. They go with the next report, or wait for each other.
	status.Events = v.Chaperon.Status.Events
	events, wait := withEvents(status.Events, v.Events, v.Now)
	if wait > 0 && report(v, status).Action == Rest {
		return Step{RecheckIn: wait}
	}
	status.Events = events
	step := report(v, status)
	step.RecheckIn = lapsesIn
	return step
}

// requestLifetime keeps a source that has been away from evicting pods for a drain that was given up long ago.
const requestLifetime = 30 * time.Second

// standingRequest returns the request for a permit, unless it has lapsed, and how long it has left.
func standingRequest(v View) (*v1alpha1.EvictionRequest, time.Duration) {
	if request := v.Chaperon.Status.Eviction; request != nil {
		if left := request.Time.Add(requestLifetime).Sub(v.Now); left > 0 {
			return request, left
		}
	}
	return nil, 0
}

// reportsOnlyABinding reports whether a step tells of a node whose kubelet is about to
// speak. The binding is safe meanwhile: the pod is its record. A pod that has waited is
// reported at once, or the source might offer it elsewhere in vain.
func reportsOnlyABinding(v View, step Step) bool {
	return step.Action == Report && v.Chaperon.Status.Phase == v1alpha1.ChaperonHeld && !takenBack(v.Chaperon) &&
		step.Status.Phase == v1alpha1.ChaperonBound && v.Pod.Status.StartTime == nil && v.Pod.DeletionTimestamp == nil
}

// discard removes a pod of the agent's that no chaperon speaks for.
func discard(pod *corev1.Pod) Step {
	switch {
	case madeByAgent(pod) && pod.DeletionTimestamp == nil:
		return Step{Action: Delete, Confirm: true}
	case hasFinalizer(pod):
		return Step{Action: LetGo, Confirm: true}
	default:
		return Step{}
	}
}

func report(v View, status v1alpha1.PodChaperonStatus) Step {
	status = completed(status, v.Chaperon, v.Now)
	if equality.Semantic.DeepEqual(status, v.Chaperon.Status) {
		return Step{}
	}
	return Step{Action: Report, Status: status}
}

// speaksFor reports whether pod is the chaperon's one pod: the one that it has
// reported, or else the first that it sees.
func speaksFor(chaperon *v1alpha1.PodChaperon, pod *corev1.Pod) bool {
	switch {
	case chaperon == nil:
		return false
	case chaperon.Status.PodUID != "":
		return chaperon.Status.PodUID == pod.UID
	default:
		return !chaperon.Status.Phase.Final() && metav1.IsControlledBy(pod, chaperon)
	}
}

func takenBack(chaperon *v1alpha1.PodChaperon) bool {
	return chaperon.Spec.Withdraw || chaperon.Spec.Stop != nil || chaperon.DeletionTimestamp != nil
}

func releaseRefused(chaperon *v1alpha1.PodChaperon) bool {
	return chaperon.Status.Reason == v1alpha1.ReasonRefused
}

func declinesWhenFull(chaperon *v1alpha1.PodChaperon, pod *corev1.Pod) bool {
	return chaperon.Spec.WhenFull == v1alpha1.WhenFullDecline && unschedulable(pod) != nil && pod.Status.NominatedNodeName == ""
}

// hastens reports whether deleting the pod as stop says would end it sooner.
func hastens(stop *v1alpha1.Stop, pod *corev1.Pod) bool {
	if pod.DeletionGracePeriodSeconds == nil {
		return true
	}
	return stop.GracePeriodSeconds != nil && *stop.GracePeriodSeconds < *pod.DeletionGracePeriodSeconds
}
