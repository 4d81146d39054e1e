package placement

// startsPods puts last a target whose kubelet has just rejected a pod. Such a target looks the
// emptiest, and would take every retry of a Job.
func startsPods(_ *decider, o *option) int64 {
	return costIf(o.rejectsPods())
}
