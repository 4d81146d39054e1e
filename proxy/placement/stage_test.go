package placement

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// in is a stage with one target, named after it.
func in(node string, wait bool, resort int) Stage {
	return Stage{Tier: node, Nodes: sets.New(node), Wait: wait, Resort: resort}
}

func TestStages(t *testing.T) {
	closed := in("b", true, 0)
	closed.Closed = "it is at its cap"
	for _, tc := range []struct {
		name   string
		a, b   []trait
		stages []Stage
		want   string
	}{
		{"the first with room wins", []trait{pool(8)}, []trait{pool(2)}, []Stage{in("b", false, 1), in("a", false, 0)}, "room in b (tier b)"},
		{"a full one is passed over", []trait{pool(8)}, []trait{pool(0)}, []Stage{in("b", false, 1), in("a", false, 0)}, "room in a (tier a)"},
		{"unless it is waited for", []trait{pool(8)}, []trait{pool(0)}, []Stage{in("b", true, 0), in("a", false, 1)}, "Wait in b (tier b)"},
		{"which one that cannot grow is not", []trait{pool(8)}, []trait{pool(0), fixed}, []Stage{in("b", true, 0), in("a", false, 1)}, "room in a (tier a)"},
		{"nor one with the wrong pools", []trait{pool(8)}, []trait{declares(1)}, []Stage{in("b", true, 0), in("a", false, 1)}, "room in a (tier a)"},
		{"nor one that is down", []trait{pool(8)}, []trait{down}, []Stage{in("b", true, 0), in("a", false, 1)}, "room in a (tier a)"},
		{"nor one that is closed", []trait{pool(8)}, []trait{pool(8)}, []Stage{closed, in("a", false, 1)}, "room in a (tier a)"},
		{"with room nowhere, the resort decides", []trait{pool()}, nil, []Stage{in("a", false, 1), in("b", false, 0)}, "Wait in b (tier b)"},
		{"a target in no stage gets nothing", []trait{pool(8)}, nil, []Stage{closed}, "stay"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScenario(t, target("a", tc.a...), target("b", tc.b...))
			s.pod.Stages = tc.stages
			s.expect(tc.want)
		})
	}
}

func TestAStageIsWaitedForOnce(t *testing.T) {
	s := newScenario(t, target("a"), target("b"), target("c", pool(8)))
	s.pod.Stages = []Stage{in("a", true, 0), in("b", true, 1), in("c", false, 2)}
	waits := func(node string, a answer) {
		s.claimed(node, a)
		s.pod.Standing.Claim.Tier = node
	}
	s.expect("Wait in a (tier a)")
	waits("a", full)
	s.expect("stay")
	waits("a", outOfStock)
	s.expect("Wait in b (tier b)")
	waits("b", outOfStock)
	s.expect("room in c (tier c)")

	t.Log("The next pod heeds the stock-outs")
	first := s.pod
	s.nextPod()
	s.pod.Stages = first.Stages
	s.expect("room in c (tier c)")

	t.Log("A new leader does not go back")
	s.memory, s.pod = NewMemory(), first
	s.expect("room in c (tier c)")
}

func TestWhatAPlaceAddsToAPod(t *testing.T) {
	s := newScenario(t, target("a", pool(8)))
	s.pod.Stages = []Stage{{Tier: "old", NodeSelector: "model=a100"}, {Tier: "new", NodeSelector: "model=h100"}}
	s.expect("room in a (tier new)")
	s.pod.Demand = demand("nodeSelector: {model: a100}")
	if a := s.expect("Wait in a (tier old)"); a.Open(Place{"a", "new", "model=h100"}) {
		t.Error("a tier that contradicts the pod is open")
	}

	s = newScenario(t, target("a", pool(0)))
	s.targets[0].IgnoredResources, s.targets[0].Scheduler = []corev1.ResourceName{gpu}, "vgpu"
	if got := s.expect("room in a").Room("a").SchedulerName; got != "vgpu" {
		t.Errorf("the scheduler is %q, want the target's", got)
	}
	s.pod.Demand = demand("schedulerName: own")
	if got := s.expect("room in a").Room("a").SchedulerName; got != "own" {
		t.Errorf("the scheduler is %q, want the pod's", got)
	}
}

func TestAGangNeedsRoomForAll(t *testing.T) {
	s := newScenario(t, target("a", pool(4)), target("b", pool(2, 4)))
	s.pod.Demand = GangDemand("gang", []*Demand{demand(), demand(), demand()})
	if got, want := s.expect("room in b").AnswerAt(Place{Node: "a"}), "room for 2 of 3 pods"; got != want {
		t.Errorf("the smaller target says %q, want %q", got, want)
	}

	t.Log("It does not give up its candidates to see whether a refusal still holds")
	s.declined("b", v1alpha1.ReasonRefused)
	s.claimed("a", full)
	s.pass(maxRefusedPause)
	s.expect("stay")
}
