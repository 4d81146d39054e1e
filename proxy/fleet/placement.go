package fleet

import "outrigger.dev/outrigger/proxy/placement"

// ForPlacement returns the target as it is for every pod.
func (s *State) ForPlacement() placement.Target {
	target := placement.Target{
		Node:             s.Node,
		Name:             s.Name,
		Unavailable:      s.Unavailable(),
		Draining:         s.Draining(),
		Summary:          s.Summary,
		SummaryAt:        s.SummaryAt,
		ScaleUp:          s.Spec.ScaleUp,
		Timeout:          s.ScaleUpTimeout(),
		IgnoredResources: s.Spec.IgnoredResources,
		Scheduler:        s.Spec.SchedulerName,
		Patch:            s.Spec.PodPatch,
		Accelerators:     s.Accelerators,
		Prices:           s.Spec.Prices,
	}
	if s.Stalled && s.NotReady() == nil {
		target.SlowSince = s.StalledSince
	}
	return target
}

// ModelsOf returns the models of GPU that some targets have.
func ModelsOf(targets []placement.Target) (models []string) {
	for i := range targets {
		for _, accelerator := range targets[i].Accelerators {
			models = append(models, accelerator.Model)
		}
	}
	return models
}
