package coscheduling

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

// maxWait is the longest that upstream lets a pod wait, in seconds.
const maxWait = 15 * 60

// Args are the plugin's arguments, of kind CoschedulingArgs.
type Args struct {
	metav1.TypeMeta `json:",inline"`
	// PermitWaitingTimeSeconds is how long a pod keeps its node while it waits for
	// the rest of its gang, unless the PodGroup says.
	PermitWaitingTimeSeconds int64 `json:"permitWaitingTimeSeconds"`
	// PodGroupBackoffSeconds has no effect: a gang that did not fit waits for the cluster to change.
	PodGroupBackoffSeconds int64 `json:"podGroupBackoffSeconds"`
	// PodGroupRejectPercentage has no effect: a gang gives its nodes back exactly
	// when too few of its pods are left to reach its minimum.
	PodGroupRejectPercentage int32 `json:"podGroupRejectPercentage"`
}

// Validate implements schedulerconfig.Args.
func (a *Args) Validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if a.PermitWaitingTimeSeconds < 1 || a.PermitWaitingTimeSeconds > maxWait {
		errs = append(errs, field.Invalid(path.Child("permitWaitingTimeSeconds"), a.PermitWaitingTimeSeconds, "must be from 1 to 900"))
	}
	if a.PodGroupBackoffSeconds < 0 {
		errs = append(errs, field.Invalid(path.Child("podGroupBackoffSeconds"), a.PodGroupBackoffSeconds, "must be 0 or more"))
	}
	if a.PodGroupRejectPercentage < 0 || a.PodGroupRejectPercentage > 100 {
		errs = append(errs, field.Invalid(path.Child("podGroupRejectPercentage"), a.PodGroupRejectPercentage, "must be from 0 to 100"))
	}
	return errs
}

// ArgsOf returns a profile's arguments for the plugin, with the defaults filled in.
func ArgsOf(profile *config.KubeSchedulerProfile) (Args, error) {
	args := Args{PermitWaitingTimeSeconds: 60}
	err := schedulerconfig.DecodeArgs(profile, Name, "CoschedulingArgs", &args)
	return args, err
}
