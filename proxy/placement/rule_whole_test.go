package placement

import (
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// ofAJob makes the group one that has no gang scheduler.
func ofAJob(s *situation) { s.Group.Kind = "Job" }

func TestAGroupAsksOnlyPoolsThatCanHoldIt(t *testing.T) {
	declaresAtMost := func(nodes int32) trait {
		return func(t *Target) { declares(2)(t); t.ScaleUp.Pools[0].Name, t.ScaleUp.Pools[0].MaxNodes = "gpu", &nodes }
	}
	shows := func(groups ...v1alpha1.NodeGroup) trait {
		return func(t *Target) { declares(2)(t); t.ScaleUp.Pools[0].Name, t.Summary.NodeGroups = "gpu", groups }
	}
	one, two := v1alpha1.NodeGroup{Name: "gpu", MaxNodes: 1}, v1alpha1.NodeGroup{Name: "gpu", MaxNodes: 2}
	stoppedAtOne := func(s *situation) {
		s.ceilings = map[string]Ceiling{"a": {At: start, SeenAt: start.Add(StockOutTTL), Nodes: 1, Limits: limitsOf(&s.targets[0])}}
	}
	twoSizes := func(s *situation) {
		s.Demand = GroupDemand("group", []*Demand{demand(), demand("overhead: {cpu: 1}", "tolerations: [{key: late, tolerationSeconds: 1}]")})
	}
	noneCame := func(s *situation) {
		s.ceilings["a"] = Ceiling{At: start, SeenAt: start, Limits: limitsOf(&s.targets[0])}
	}
	unwatched := func(s *situation) {
		s.ceilings["a"] = Ceiling{At: start, SeenAt: start, Nodes: 1, Limits: limitsOf(&s.targets[0])}
	}
	waits := given{group("--"), unrecorded}
	check(t, []row{
		{"a declared limit is enough", append(waits, a(declaresAtMost(2))), "go to a"},
		{"or too low", append(waits, a(declaresAtMost(1))), "go to b"},
		{"also for a head and a worker that differ", append(waits, a(declaresAtMost(1)), twoSizes), "go to b"},
		{"other nodes come on top", append(waits, a(declaresAtMost(1), pool(0)), b(fixed)), "go to a"},
		{"the autoscaler's limit is enough", append(waits, a(shows(two))), "go to a"},
		{"or too low", append(waits, a(shows(one))), "go to b"},
		{"a node group of unknown nodes may do", append(waits, a(shows(one, v1alpha1.NodeGroup{Name: "other", MaxNodes: 9}))), "go to a"},
		{"a pool has stopped growing", append(waits, a(declares(2)), stoppedAtOne), "go to b"},
		{"but may have been raised since", append(waits, a(declares(2)), stoppedAtOne, after(unshownLimitTTL)), "go to a"},
		{"or its orders have all failed", append(waits, a(declares(2)), stoppedAtOne, noneCame, after(emptyLimitTTL)), "go to a"},
		{"or nobody saw how many nodes came", append(waits, a(declares(2)), stoppedAtOne, unwatched, after(StockOutTTL)), "go to a"},
		{"or is seen to have been", append(waits, a(declares(2)), stoppedAtOne, a(shows(two))), "go to a"},
	})
}

func TestAGroupWithNoGangSchedulerDoesNotStartInPart(t *testing.T) {
	waits := given{group("--"), unrecorded, ofAJob, onlyA}
	couldNotGrow := func(s *situation) { s.stockOuts = map[string]StockOut{"a": {At: start.Add(1), Nodes: 1}} }
	check(t, []row{
		{"room for all", append(waits, a(pool(4), fixed)), "go to a"},
		{"room for a part, and nodes may come", append(waits, a(pool(2))), "go to a"},
		{"once the summaries have caught up", append(waits, a(pool(2)), func(s *situation) { s.History.FirstLook = start }), ""},
		{"but none can", append(waits, a(pool(2), fixed)), ""},
		{"or none could", append(waits, a(pool(2)), couldNotGrow, after(partPause-1)), ""},
		{"a while ago", append(waits, a(pool(2)), couldNotGrow, after(partPause+1)), "go to a"},
		{"it leaves where room may come free bit by bit", given{group("cc"), ofAJob, onlyA, a(pool(0))}, "leave"},
		{"and stays where there is no node", given{group("cc"), ofAJob, onlyA, a(pool())}, ""},
	})
}
