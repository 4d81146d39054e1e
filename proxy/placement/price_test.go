package placement

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

func parse[T any](text string) (parsed T) {
	if err := yaml.UnmarshalStrict([]byte(text), &parsed); err != nil {
		panic(err)
	}
	return parsed
}

func prices(text string) trait {
	return func(t *Target) { t.Prices = parse[[]v1alpha1.Price](text) }
}

func costs(each string) trait { return prices(`[{perHour: {nvidia.com/gpu: "` + each + `"}}]`) }

// labelled gives the last pool other labels.
func labelled(set string) trait {
	return func(t *Target) { t.Summary.Pools[len(t.Summary.Pools)-1].Labels = parsePool(set).has }
}

// has gives the last pool a model, by a label of that name.
func has(model string) trait {
	return func(t *Target) {
		labelled("model=" + model)(t)
		t.Accelerators = append(t.Accelerators, v1alpha1.Accelerator{Model: model, NodeSelector: map[string]string{"model": model}})
	}
}

func models(names ...string) fact { return func(s *situation) { s.Demand = s.Demand.Of(names) } }

func maxPrice(each string) fact {
	return func(s *situation) {
		s.Budget.Caps = []PriceCap{{Max: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(each)}}}
	}
}

func patient(s *situation) { s.Budget.Patience = time.Hour }

func TestModels(t *testing.T) {
	both := given{a(pool(8), has("A100")), b(pool(8), has("H100"))}
	check(t, []row{
		{"the first that is named", append(both, models("H100", "A100")), "room in b model=H100"},
		{"in the other order", append(both, models("A100", "H100")), "room in a model=A100"},
		{"room comes before the model", given{a(pool(8), has("A100")), b(pool(0), has("H100")), models("H100", "A100")}, "room in a model=A100"},
		{"the model comes before the price", given{a(pool(8), has("A100"), costs("1")), b(pool(8), has("H100"), costs("9")), models("H100", "A100")}, "room in b model=H100"},
		{"another model's room is none", given{a(pool(8), has("T4"), pool(), has("H100")), onlyA, models("H100")}, "wait in a model=H100"},
		{"no target has it", append(both, models("B200")), ""},
	})
}

func TestPrices(t *testing.T) {
	const spotAndRest = `[{nodeSelector: {spot: "yes"}, perHour: {nvidia.com/gpu: 1}}, {perHour: {nvidia.com/gpu: 3}}]`
	check(t, []row{
		{"the cheapest room", given{a(pool(8), costs("2")), b(pool(8), costs("1.5"))}, "room in b"},
		{"room before a cheaper node", given{a(pool(8), costs("2")), b(pool(), costs("1"))}, "room in a"},
		{"the cheapest that can grow", given{a(pool(), costs("2")), b(pool(), costs("1"))}, "wait in b"},
		{"last one that has failed to", given{a(pool(), costs("2")), b(pool(), costs("1")), outOfStock("b", 0)}, "wait in a"},
		{"no price is not free", given{a(pool(8)), b(pool(8), costs("100"))}, "room in b"},
		{"nor is a GPU beside a priced CPU", given{a(pool(8), prices(`[{perHour: {cpu: 0, pods: 0}}]`)), b(pool(8), costs("100"))}, "room in b"},
		{"an earlier tier before a lower price", given{a(pool(8), costs("2")), b(pool(8), costs("1")), tiers(in("a", false, 0), in("b", false, 1))}, "room in a"},
		{"it is kept to the priced pool", given{a(pool(8), labelled("spot=yes"), pool(8), prices(spotAndRest)), onlyA}, "room in a spot=yes"},
		{"and out of an earlier one", given{a(pool(0), labelled("spot=yes"), pool(8), prices(spotAndRest)), onlyA}, "room in a spot!=yes"},
		{"its own selector decides", given{a(pool(8), labelled("spot=yes"), pool(8), labelled("spot=no"), prices(spotAndRest)), onlyA, spec(`nodeSelector: {spot: "no"}`)}, "room in a spot!=yes"},
		{"a price shows a pool that was never seen", given{a(pool(), prices(spotAndRest)), onlyA}, "wait in a spot=yes"},
		{"a cheap target with no such pool", given{a(pool(), costs("2")), b(declares(1), costs("1"))}, "wait in a"},

		{"a cap", given{a(pool(8), costs("3")), b(pool(), costs("2")), maxPrice("2")}, "wait in b"},
		{"a cap needs a price", given{a(pool(8)), onlyA, maxPrice("2")}, ""},
		{"a candidate leaves when the price rises", given{a(pool(), costs("3")), onlyA, claimed("a", scaling), maxPrice("2")}, "recall 0"},
		{"patience", given{a(pool(8), costs("2")), b(pool(), costs("1")), patient}, "wait in b"},
		{"it outlasts a stock-out", given{a(pool(8), costs("2")), b(pool(), costs("1")), patient, claimed("b", cannot)}, ""},
		{"and ends", given{a(pool(8), costs("2")), b(pool(), costs("1")), patient, claimed("b", cannot), after(time.Hour)}, "room in a"},
		{"but not for a pool that is not there", given{a(pool(8), costs("2")), b(declares(1), costs("1")), patient}, "room in a"},
		{"a pool that only a price shows is tried", given{a(pool(8), costs("2")), b(prices(spotAndRest)), patient}, "wait in b spot=yes"},
		{"and not waited for if nothing is ordered", given{a(pool(8), costs("2")), b(prices(spotAndRest)), patient, outOfStock("b", 0)}, "room in a"},
	})
}

func TestAPatientPodSaysUntilWhenItWaits(t *testing.T) {
	e := given{a(pool(8), costs("2")), b(pool(), costs("1")), patient, claimed("b", cannot)}.situation().decide().Explanation
	if e.Awaits != reason.Cheaper || e.Until.IsZero() {
		t.Errorf("it says %s", e.Summary())
	}
}

func TestEveryNodeOfAnOfferingHasItsPrice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	some := func() labels.Set {
		set := labels.Set{}
		for _, key := range []string{"a", "b", "c"} {
			if value := random.IntN(3); value > 0 {
				set[key] = string(rune('0' + value))
			}
		}
		return set
	}
	for range 500 {
		there := target("a")
		for range 1 + random.IntN(4) {
			price := v1alpha1.Price{NodeSelector: map[string]v1alpha1.LabelValue{}, PerHour: gpus(1)}
			for key, value := range some() {
				price.NodeSelector[key] = v1alpha1.LabelValue(value)
			}
			pool(8)(&there)
			labelled(some().String())(&there)
			there.Prices = append(there.Prices, price)
		}
		offerings, covered := (&Unit{Demand: demand()}).offeringsIn(&there), map[int]bool{}
		for _, f := range offerings {
			if PriceAt(Place{Pool: f.pool.String()}, there.Prices) != f.price {
				t.Fatalf("%v: the price of %q cannot be told from its claim", there.Prices, f.pool)
			}
			for range 20 {
				if node := some(); f.pool.matches(node) && PriceAt(Place{Pool: poolSelector{has: labels.Merge(labels.Set{"a": "", "b": "", "c": ""}, node)}.String()}, there.Prices) != f.price {
					t.Fatalf("%v: %q has the node %v, whose price is another", there.Prices, f.pool, node)
				}
			}
			for i, p := range there.Summary.Pools {
				covered[i] = covered[i] || f.pool.matches(p.Labels)
			}
		}
		for i, p := range there.Summary.Pools {
			if !covered[i] {
				t.Fatalf("%v: no offering has the pool %v", there.Prices, p.Labels)
			}
		}
	}
}

func TestOnlyTheMembersWithDevicesAreKeptToAPool(t *testing.T) {
	head := DemandOf(&corev1.Pod{}, &corev1.PodTemplateSpec{}, nil)
	group := GroupDemand("g", []*Demand{head, demand().Of([]string{"H100"}), demand().Of([]string{"H100"})})
	there := target("a", pool(8), has("H100"), costs("2"))
	offerings := (&Unit{Demand: group}).offeringsIn(&there)
	if len(offerings) != 1 || offerings[0].cost != MoneyOf(8) || group.pins(head) {
		t.Fatalf("got %+v", offerings)
	}
	at, _ := group.at(Place{Pool: offerings[0].pool.String()}, &there)
	if at.members[0].needs("model", "H100") || !at.members[1].needs("model", "H100") {
		t.Error("the head is kept to the GPUs, or the workers are not")
	}
}

func TestAGroupThatNeedsSeveralPoolsStillHasAPlace(t *testing.T) {
	for name, members := range map[string][]*Demand{
		"prices": {demand("nodeSelector: {model: H100}"), demand("nodeSelector: {model: T4}")},
		"models": {demand().Of([]string{"H100"}), demand().Of([]string{"T4"})},
	} {
		s := given{a(pool(8), has("H100"), pool(8), has("T4"), prices(`[{nodeSelector: {model: T4}, perHour: {nvidia.com/gpu: 1}}, {perHour: {nvidia.com/gpu: 3}}]`)), onlyA}.situation()
		s.Group, s.Demand = &Group{Kind: "JobSet", MinMember: 1}, GroupDemand("g", members)
		if got := s.decide().String(); got != "go to a" {
			t.Errorf("%s: got %q", name, got)
		}
		at, _ := s.Demand.at(Place{}, &s.targets[0])
		if !at.members[0].needs("model", "H100") || !at.members[1].needs("model", "T4") {
			t.Errorf("%s: a member is not kept to its model", name)
		}
	}
}

func TestNoOtherNameEscapesACap(t *testing.T) {
	renames := func(from, to corev1.ResourceName) trait {
		return func(t *Target) {
			t.Patch, t.Summary.KeepsResourceNames = &v1alpha1.PodPatch{ResourceNames: []v1alpha1.ResourceRename{{From: from, To: to}}}, true
		}
	}
	claims := func(s *situation) {
		s.Demand = s.Demand.Claiming([]corev1.PodResourceClaim{{ResourceClaimName: new("shared")}}, func(string) *resourcev1.ResourceClaimTemplate { return nil })
		s.Budget.Caps = []PriceCap{{Max: corev1.ResourceList{corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + "gpu.nvidia.com"): {}}}}
	}
	check(t, []row{
		{"the source's name", given{a(pool(8), renames("nvidia.com/gpu", "a.io/gpu")), onlyA}, "room in a"},
		{"the target's own", given{a(pool(8), renames("a.io/gpu", "nvidia.com/gpu")), onlyA}, ""},
		{"a claim of an unknown class", given{a(pool(8)), onlyA, claims}, ""},
	})
}

// tried gives a target attempts, each an outcome, how long it took and how long ago it ended.
func tried(node string, outcome v1alpha1.ScaleUpOutcome, took, ago time.Duration) fact {
	return func(s *situation) {
		if s.scaleUps == nil {
			s.scaleUps = map[string]v1alpha1.ScaleUpRecord{}
		}
		record, at := s.scaleUps[node], metav1.NewTime(start.Add(-ago))
		if record.Attempts = append(record.Attempts, v1alpha1.ScaleUpAttempt{Outcome: outcome, Time: at, Seconds: int32(took.Seconds())}); outcome == v1alpha1.ScaleUpTimedOut {
			record.TimedOutAt = &at
		}
		s.scaleUps[node] = record
	}
}

func TestExperience(t *testing.T) {
	const delivered, timedOut = v1alpha1.ScaleUpDelivered, v1alpha1.ScaleUpTimedOut
	check(t, []row{
		{"the faster", given{a(pool()), b(pool()), tried("a", delivered, 9*time.Minute, time.Hour), tried("b", delivered, 3*time.Minute, time.Hour)}, "wait in b"},
		{"an untried one before a slow one", given{a(pool()), b(pool()), tried("a", delivered, 9*time.Minute, time.Hour)}, "wait in b"},
		{"the price before the time", given{a(pool(), costs("1")), b(pool(), costs("2")), tried("a", delivered, 9*time.Minute, time.Hour)}, "wait in a"},
		{"a silent failure before the price", given{a(pool(), costs("1")), b(pool(), costs("2")), tried("a", timedOut, timeout, time.Hour)}, "wait in b"},
		{"but not for ever", given{a(pool(), costs("1")), b(pool(), costs("2")), tried("a", timedOut, timeout, 5*time.Hour)}, "wait in a"},
		{"a node that was taken back", given{a(pool()), b(pool()), tried("a", v1alpha1.ScaleUpReclaimed, 0, time.Second)}, "wait in b"},
		{"a week forgets", given{a(pool()), b(pool()), tried("a", timedOut, timeout, ExperienceTTL)}, "wait in a"},
		{"room is room", given{a(pool(8)), b(pool()), tried("a", timedOut, timeout, time.Second)}, "room in a"},
	})
	silent := given{a(pool()), onlyA, tried("a", delivered, 4*time.Minute, 2*time.Hour), tried("a", timedOut, timeout, time.Hour)}
	for want, facts := range map[time.Duration]given{
		5 * time.Minute:  silent,
		6 * time.Minute:  {a(pool()), onlyA, tried("a", delivered, time.Minute, 0), tried("a", delivered, 4*time.Minute, 0), tried("a", delivered, time.Minute, 0)},
		8 * time.Minute:  {a(pool(), costs("1")), b(pool()), tried("b", delivered, 4*time.Minute, 0), tried("b", delivered, time.Minute, 0), tried("b", delivered, time.Minute, 0)},
		10 * time.Minute: append(silent[:4:4], tried("a", timedOut, 5*time.Minute, time.Minute)),
		timeout:          append(silent[:4:4], func(s *situation) { s.targets[0].ScaleUp.Timeout = &metav1.Duration{Duration: timeout} }),
	} {
		if got := append(slices.Clip(facts), claimed("a", scaling)).situation().decide().Explanation.Until.Sub(start); got != want {
			t.Errorf("it waits for %s, want %s", got, want)
		}
	}
}

func TestMoves(t *testing.T) {
	from := func(node string) fact { return func(s *situation) { s.Origin = &Place{Node: node} } }
	heldIn := func(node string, vacated bool) fact {
		return func(s *situation) { s.Handover = &Handover{Nodes: Nodes{Behind: node}, Vacated: vacated} }
	}
	inOrder := tiers(in("a", false, 0), in("b", false, 1))
	check(t, []row{
		{"to an earlier tier", given{a(pool(8), costs("9")), b(pool(8), costs("1")), inOrder, from("b")}, "room in a"},
		{"never to a later one", given{a(pool(8), costs("9")), b(pool(8), costs("1")), inOrder, from("a")}, ""},
		{"to a lower price", given{a(pool(8), costs("3")), b(pool(), costs("1")), from("a")}, "wait in b"},
		{"not for a trifle", given{a(pool(8), costs("1")), b(pool(8), costs("0.99")), from("a")}, ""},
		{"not from a price that is unknown", given{a(pool(8)), b(pool(8), costs("1")), from("a")}, ""},
		{"not to a place that is out of stock", given{a(pool(8), costs("3")), b(pool(), costs("1")), outOfStock("b", 0), from("a")}, ""},
		{"not between weighted tiers", given{a(pool(8)), b(pool(8)), inOrder, from("b"), func(s *situation) { s.Tiers = []Tier{{Targets: s.Tiers[0].Targets, Weighted: true}, s.Tiers[1]} }}, ""},
		{"a replacement waits for its placeholder", given{a(pool(8)), b(pool(0)), heldIn("b", false)}, ""},
		{"but not for ever", given{a(pool(8)), b(pool(0)), heldIn("b", false), after(handoverPatience)}, "room in a"},
		{"it needs no summary to show the room", given{a(pool(8)), b(pool(0)), heldIn("b", true)}, "room in b"},
		{"if another pod has won that", given{a(pool(8)), b(pool(0)), heldIn("b", true), func(s *situation) { s.TurnedAway = []Nodes{{Behind: "b"}} }}, "room in a"},
	})
}
