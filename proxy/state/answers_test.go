package state

import (
	"maps"
	"slices"
	"testing"
	"time"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

func TestAnswerCountsForTheTargetThatGaveIt(t *testing.T) {
	asked := placement.Place{Node: "one", NodeSelector: "pool=cpu"}
	for name, c := range map[string]struct{ groupAt, want placement.Nodes }{
		"a lone pod":                        {want: asked.Nodes()},
		"a member with a tier of its own":   {groupAt: placement.Nodes{Behind: "one", Selector: "pool=gpu"}, want: placement.Nodes{Behind: "one", Selector: "pool=gpu"}},
		"a member whose group has moved on": {groupAt: placement.Nodes{Behind: "two"}, want: asked.Nodes()},
	} {
		t.Run(name, func(t *testing.T) {
			a, w := newAnswers(), &waiting{demand: &placement.Demand{}, groupAt: c.groupAt, position: &placement.Position{TakesRoom: true}}
			a.bound(w, asked, "first", time.Now())
			a.declined(w, asked, "second", reason.Reason{Code: reason.Refused, Words: "exceeded quota"}, time.Now())
			for _, got := range [][]shapeAt{slices.Collect(maps.Keys(a.boundAt)), slices.Collect(maps.Keys(a.refusals))} {
				if len(got) != 1 || got[0].nodes != c.want {
					t.Errorf("it is filed under %v, want %v", got, c.want)
				}
			}
		})
	}
}
