package placement

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

type answer = v1alpha1.PodChaperonStatus

const timeout = 15 * time.Minute

var (
	start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

	own, other, several = Askers{namespace: "team"}, Askers{namespace: "other"}, Askers{namespace: "other", several: true}

	held       = answer{Phase: v1alpha1.ChaperonHeld}
	full       = answer{Phase: v1alpha1.ChaperonWaiting, Reason: v1alpha1.ReasonUnschedulable, Message: "0/1 nodes."}
	scaling    = answer{Phase: full.Phase, Reason: full.Reason, Message: full.Message, ScaleUp: &v1alpha1.ScaleUpVerdict{Outlook: v1alpha1.ScaleUpScaling}}
	cannot     = answer{Phase: full.Phase, Reason: full.Reason, Message: full.Message, ScaleUp: &v1alpha1.ScaleUpVerdict{Outlook: v1alpha1.ScaleUpCannot, Message: "no stock"}}
	preempting = answer{Phase: full.Phase, Reason: v1alpha1.ReasonPreempting, Message: full.Message, NominatedNodeName: "n1"}
	gated      = answer{Phase: full.Phase, Reason: v1alpha1.ReasonGated, Message: "behind a gate"}
)

// known is the Facts of a test, by virtual node.
type known struct {
	refusals, longShots map[string]Refusal
	stockOuts           map[string]StockOut
	silent              map[string]time.Time
	ceilings            map[string]Ceiling
	rejections          map[string]Rejection
	lines               map[string]Line
	reservations        map[string][]Reservation
	ending              Resources
	justBound           int64
	turn                Turn
	scaleUps            map[string]v1alpha1.ScaleUpRecord
}

func (k *known) Refusal(n Nodes, _ Shape) Refusal               { return k.refusals[n.Behind] }
func (k *known) LongShot(n Nodes, _ Shape) Refusal              { return k.longShots[n.Behind] }
func (k *known) StockOut(n Nodes, _ Shape) StockOut             { return k.stockOuts[n.Behind] }
func (k *known) SilentUntil(node, _ string) time.Time           { return k.silent[node] }
func (k *known) Rejection(node string) Rejection                { return k.rejections[node] }
func (k *known) Line(n Nodes, _ Shape, _ Rank) Line             { return k.lines[n.Behind] }
func (k *known) Reservations(node string, _ Rank) []Reservation { return k.reservations[node] }
func (k *known) BoundSince(Nodes, Shape, time.Time) int64       { return k.justBound }
func (k *known) Ceiling(n Nodes, _ Shape) Ceiling               { return k.ceilings[n.Behind] }
func (k *known) Ending(string) Resources                        { return k.ending }
func (k *known) Turn(_, _ string) Turn                          { return k.turn }

func (k *known) ScaleUps(node string, _ v1alpha1.NodeKind) v1alpha1.ScaleUpRecord {
	return k.scaleUps[node]
}

// situation is a pod that was created at the start, and two targets, a and b, that have no nodes.
type situation struct {
	Unit
	known
	targets []Target
	scores  map[string]int64
	now     time.Time
}

// A fact changes a situation.
type fact func(*situation)

type given []fact

func (facts given) situation() *situation {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "0", CreationTimestamp: metav1.NewTime(start)}}
	s := &situation{Unit: Unit{Members: []Member{{Pod: pod}}, Demand: demand()}, targets: []Target{target("a"), target("b")}, now: start}
	s.History.FirstLook = start.Add(-takingStock)
	for _, apply := range facts {
		apply(s)
	}
	return s
}

func (s *situation) decide() Decision {
	return Decide(&s.Unit, &View{Targets: s.targets, Facts: &s.known, Score: func([]string) map[string]int64 { return s.scores }}, s.now)
}

func a(traits ...trait) fact { return func(s *situation) { s.targets[0] = target("a", traits...) } }
func b(traits ...trait) fact { return func(s *situation) { s.targets[1] = target("b", traits...) } }
func onlyA(s *situation)     { s.targets = s.targets[:1] }

func after(d time.Duration) fact { return func(s *situation) { s.now = start.Add(d) } }
func tiers(all ...Tier) fact     { return func(s *situation) { s.Tiers = all } }
func hint(node string) fact      { return func(s *situation) { s.Hint = node } }
func spec(text string) fact      { return func(s *situation) { s.Demand = demand(text) } }

func priority(value int32) fact {
	return func(s *situation) {
		s.Demand, s.Members[0].Pod.Spec.Priority = demand(fmt.Sprint("priority: ", value)), &value
	}
}

// in is a tier with one target, which it is named after.
func in(node string, wait bool, waitOrder int) Tier {
	return Tier{Policy: "cheap", Name: node, Targets: sets.New(node), Wait: wait, WaitOrder: waitOrder}
}

func claimed(node string, said answer) fact {
	return func(s *situation) {
		s.Members[0].Claim = &Attempt{Place: Place{Node: node}, Since: start, Deadline: start.Add(timeout), Released: true, Answer: said}
	}
}

func offered(node string) fact {
	return func(s *situation) { s.Members[0].Offer = &Attempt{Place: Place{Node: node}, Since: start} }
}

func refusal(code reason.Code, slots int64) Refusal {
	return Refusal{Reason: reason.Reason{Code: code, Words: "its own words"}, At: start, RetryAt: start.Add(time.Second), Slots: slots}
}

func refused(node string, code reason.Code, slots int64) fact {
	return func(s *situation) { s.refusals = map[string]Refusal{node: refusal(code, slots)} }
}

func longShotFailed(node string) fact {
	return func(s *situation) { s.longShots = map[string]Refusal{node: refusal(reason.Unschedulable, 0)} }
}

func outOfStock(node string, at time.Duration) fact {
	return func(s *situation) {
		if s.stockOuts == nil {
			s.stockOuts = map[string]StockOut{}
		}
		s.stockOuts[node] = StockOut{Reason: reason.Reason{Code: reason.Unschedulable, Words: "none left"}, At: start.Add(at)}
	}
}

func line(node string, l Line) fact {
	return func(s *situation) { s.lines = map[string]Line{node: l} }
}

// String tells what a decision does, such as "room in a", "wait in b, recall 0", or "" for nothing.
func (d Decision) String() string {
	var words []string
	for _, offer := range d.Offers {
		verb := "wait in "
		if offer.ExpectRoom {
			verb = "room in "
		} else if offer.LongShot {
			verb = "try "
		}
		words = append(words, strings.TrimSpace(verb+offer.Node+" "+offer.Pool))
	}
	if d.Record != nil {
		words = append(words, strings.TrimSpace("go to "+d.Record.Node+" "+d.Record.Pool))
	}
	if d.DropRecord {
		words = append(words, "leave")
	}
	for i, members := range [][]Member{d.Release, d.Recall, d.Retract, d.Keep} {
		for _, m := range members {
			words = append(words, []string{"release ", "recall ", "retract ", "keep "}[i]+m.Pod.Name)
		}
	}
	if d.GiveUp {
		words = append(words, "give up")
	}
	for _, pod := range d.End {
		words = append(words, "end "+pod.Name)
	}
	return strings.Join(words, ", ")
}

type row struct {
	name  string
	given given
	want  string
}

// check also holds each decision to changing nothing that it was given.
func check(t *testing.T, rows []row) {
	t.Helper()
	for _, row := range rows {
		s := row.given.situation()
		if got := s.decide().String(); got != row.want {
			t.Errorf("%s: got %q, want %q", row.name, got, row.want)
		}
		if !reflect.DeepEqual(s, row.given.situation()) {
			t.Errorf("%s: Decide changed its arguments", row.name)
		}
	}
}
