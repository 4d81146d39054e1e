package placement

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

func TestWhoseCandidateKeepsOthersFromAsking(t *testing.T) {
	for _, row := range []struct {
		name   string
		answer answer
		want   bool
	}{{"one that has failed", cannot, true}, {"one whose node is coming", scaling, true}, {"one in a queue", gated, false}, {"one that preempts", preempting, false}} {
		var l Line
		l.Count(Nodes{Behind: "a"}, given{onlyA, outOfStock("a", 0), claimed("a", row.answer)}.situation().decide().Position, 1, 1, true)
		if l.Ahead.speakFor("team") != row.want || l.Outranking.speakFor("team") != row.want || l.Ahead.speakFor("other") {
			t.Errorf("%s: got %+v", row.name, l)
		}
	}
}

// Only the first of a class is looked at, so the second would sleep through the end of its own cause.
func TestPodsThatAreKeptOutForOtherCausesAreOfOtherClasses(t *testing.T) {
	class := func(f fact) Shape { return given{onlyA, f}.situation().decide().Position.Class }
	ruledOut := class(a(func(t *Target) { t.RuledOut.Code = reason.RuledOut }))
	if ruledOut == class(func(s *situation) { s.silent = map[string]time.Time{"a": start.Add(time.Minute)} }) {
		t.Error("they are of one class")
	}
}

func TestTopologyRulesThatNarrowTheNodesMakeAnotherKind(t *testing.T) {
	kind := func(namespace string, rules topology.Rules) Shape { return demand().Under(&rules, namespace, nil).Kind }
	together, required := topology.Rules{Together: []string{"rack"}}, topology.Rules{Require: []string{"rack"}}
	for name, holds := range map[string]bool{
		"a spread is only a preference":  kind("a", topology.Rules{Spread: []topology.Level{{Key: "rack"}}}) == demand().Kind,
		"a required label narrows":       kind("a", required) != demand().Kind,
		"alike in each namespace":        kind("a", required) == kind("b", required),
		"each namespace has other peers": kind("a", together) != kind("b", together),
	} {
		if !holds {
			t.Errorf("not so: %s", name)
		}
	}
}

func TestPodsWithNewClaimsOfOneClassAreOfOneKind(t *testing.T) {
	kind := func(claim string, claims NewClaims) Shape {
		volume := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		return DemandOf(&corev1.Pod{}, &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: volume}}}}, claims).Kind
	}
	first := kind("data-0", NewClaims{"data-0": "fast"})
	if first != kind("data-1", NewClaims{"data-1": "fast"}) || first == kind("data-1", NewClaims{"data-1": "slow"}) || kind("data-0", nil) == kind("data-1", nil) {
		t.Error("the kind does not follow the class of a new claim, and the name of a used one")
	}
}
