package numa

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

// StrategyType says which nodes are preferred.
type StrategyType string

// The first three go by the zone that the pod would get. The last goes by how many zones it would span.
const (
	LeastAllocated     StrategyType = "LeastAllocated"
	MostAllocated      StrategyType = "MostAllocated"
	BalancedAllocation StrategyType = "BalancedAllocation"
	LeastNUMANodes     StrategyType = "LeastNUMANodes"
)

// ScoringStrategy says how nodes are scored.
type ScoringStrategy struct {
	Type StrategyType `json:"type"`
	// Resources that are not listed weigh 1.
	Resources []schedulerconfig.Weight `json:"resources"`
}

// Args are the plugin's arguments, of kind NodeResourceTopologyMatchArgs.
type Args struct {
	metav1.TypeMeta `json:",inline"`
	ScoringStrategy ScoringStrategy `json:"scoringStrategy"`

	// The rest have no effect: the pods that a report does not show yet are always counted, whoever placed them.
	CacheResyncPeriodSeconds int64 `json:"cacheResyncPeriodSeconds"`
	DiscardReservedNodes     bool  `json:"discardReservedNodes"`
	Cache                    struct {
		ForeignPodsDetect string `json:"foreignPodsDetect"`
		ResyncMethod      string `json:"resyncMethod"`
		InformerMode      string `json:"informerMode"`
		ResyncScope       string `json:"resyncScope"`
	} `json:"cache"`
	PreemptionMode string `json:"preemptionMode"`
}

// Validate implements schedulerconfig.Args.
func (a *Args) Validate(path *field.Path) field.ErrorList {
	path = path.Child("scoringStrategy")
	errs := schedulerconfig.ValidateWeights(path.Child("resources"), a.ScoringStrategy.Resources)
	types := []StrategyType{LeastAllocated, MostAllocated, BalancedAllocation, LeastNUMANodes}
	if a.ScoringStrategy.Type != "" && !slices.Contains(types, a.ScoringStrategy.Type) {
		errs = append(errs, field.NotSupported(path.Child("type"), a.ScoringStrategy.Type, types))
	}
	return errs
}

// ArgsOf returns a profile's arguments for the plugin, with the defaults filled in.
func ArgsOf(profile *config.KubeSchedulerProfile) (Args, error) {
	var args Args
	err := schedulerconfig.DecodeArgs(profile, Name, Name+"Args", &args)
	args.ScoringStrategy.Type = cmp.Or(args.ScoringStrategy.Type, LeastAllocated)
	return args, err
}
