package placement

import "outrigger.dev/outrigger/proxy/placement/reason"

// targetIsAvailable sends nothing to a target that is out of reach, has no agent, or is not answering.
func targetIsAvailable(_ *decider, o *option) objection {
	if o.target.Unavailable == "" {
		return objection{}
	}
	return objection{Reason: reason.Reason{Code: reason.Unavailable, Words: o.target.Unavailable}}
}

// schedulerAnswers avoids a scheduler that has just left a pod unanswered.
func schedulerAnswers(d *decider, o *option) objection {
	until := d.view.SilentUntil(o.Node, o.demand.SchedulerName())
	if o.own != nil || !d.now.Before(until) {
		return objection{}
	}
	return objection{Reason: reason.Reason{Code: reason.NoScheduler, Name: o.demand.SchedulerName()}, until: until}
}
