package placement

import "outrigger.dev/outrigger/proxy/placement/reason"

// admissionAllows pauses after a target's API server has refused such a pod. Asking again costs a lone pod
// nothing, as its candidate stays until the next target holds it. A group would have to leave first.
func admissionAllows(d *decider, o *option) objection {
	r := o.refusal
	switch {
	case o.own != nil, !r.Reason.Given(), r.Reason.Code == reason.Unschedulable:
		return objection{}
	case d.unit.Group != nil && d.mobility == waiting:
		return objection{Reason: r.Reason}
	case d.now.Before(r.RetryAt):
		return objection{Reason: r.Reason, until: r.RetryAt}
	default:
		return objection{}
	}
}
