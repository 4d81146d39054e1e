package coscheduling

import (
	"cmp"
	"time"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

var _ fwk.QueueSortPlugin = &plugin{}

// queuePosition orders the queue: by priority, then by age, with a gang's pods together.
type queuePosition struct {
	priority int32
	// since is when a pod was queued, or when its PodGroup was created.
	since           time.Time
	namespace, gang string
}

func (a queuePosition) before(b queuePosition) bool {
	return cmp.Or(cmp.Compare(b.priority, a.priority), a.since.Compare(b.since), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.gang, b.gang)) < 0
}

func (p *plugin) Less(a, b fwk.QueuedEntityInfo) bool {
	return p.positionOf(a).before(p.positionOf(b))
}

func (p *plugin) positionOf(entity fwk.QueuedEntityInfo) queuePosition {
	position := queuePosition{priority: entity.GetPriority(), since: entity.GetTimestamp()}
	queued, isPod := entity.(*framework.QueuedPodInfo)
	if !isPod {
		return position
	}
	if gang, member := gangOf(queued.Pod); member {
		if group, err := p.groups.Get(gang); err == nil {
			position.since, position.namespace, position.gang = group.GetCreationTimestamp().Time, gang.Namespace, gang.Name
		}
	}
	return position
}

// ChooseQueueSort leaves a profile one queue sort, as upstream demands: the one that
// its queueSort names, or else PrioritySort, unless that is disabled and Coscheduling is not.
func ChooseQueueSort(plugins *config.Plugins) {
	point := &plugins.QueueSort
	inherits := func(name string) bool {
		return schedulerconfig.Lists(plugins.MultiPoint.Enabled, name) && !schedulerconfig.Lists(point.Disabled, name)
	}
	switch {
	case len(point.Enabled) > 0:
	case inherits(Name) && !inherits(names.PrioritySort):
		point.Enabled = []config.Plugin{{Name: Name}}
	default:
		point.Enabled = []config.Plugin{{Name: names.PrioritySort}}
	}
	point.Disabled = []config.Plugin{{Name: "*"}}
}
