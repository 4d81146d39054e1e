package placement

import "outrigger.dev/outrigger/proxy/placement/reason"

// matchesConstraints applies upstream's filters to the virtual node. As for a bound pod, they are
// not applied again where the unit already is.
func matchesConstraints(_ *decider, o *option) objection {
	if o.own != nil {
		return objection{}
	}
	return objection{Reason: o.target.RuledOut}
}

// targetIsPermitted keeps a unit from a target that is cordoned, lacks its volume or its topology's
// labels, or cannot run its group.
func targetIsPermitted(_ *decider, o *option) objection {
	return objection{Reason: o.target.Barred, evicts: o.target.Barred.Given()}
}

// selectorsAgree keeps a unit from a place that adds a label which its own nodeSelector contradicts.
func selectorsAgree(_ *decider, o *option) objection {
	if o.conflict == "" {
		return objection{}
	}
	return objection{Reason: reason.Reason{Code: reason.SelectorConflict, Words: o.conflict}, evicts: true}
}

// clusterLabelsMatch applies what a pod's own selector and affinity ask of a whole cluster.
func clusterLabelsMatch(_ *decider, o *option) objection {
	if o.demand.unmet == "" {
		return objection{}
	}
	return objection{Reason: reason.Reason{Code: reason.ClusterLabels, Words: o.demand.unmet}, evicts: true}
}
