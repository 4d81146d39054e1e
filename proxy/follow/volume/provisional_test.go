package volume

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/state"
)

func TestOnlyACopyThatIsPlainlyUnusedMayGo(t *testing.T) {
	// It is spelled out, because claims have stored it so.
	provisional := func(fields string) option {
		return annotated(tie.Annotation, `{"cluster":"east","copy":"copy","source":"ours","provisional":{`+fields+`}}`)
	}
	if mayBeUsed(claimWith("claim", provisional(`"undoing":true`)), nil, "ours") {
		t.Error("a copy that we have deleted counts as used")
	}
	unused := annotated(tie.Unused, "2")
	for name, tc := range map[string]struct {
		there *corev1.PersistentVolumeClaim
		want  bool
	}{
		"unused":                         {claimWith("copy", madeBy("ours", "claim"), unused), false},
		"missing":                        {nil, true},
		"replaced by the target's own":   {claimWith("other"), true},
		"used since a snapshot":          {claimWith("copy", madeBy("ours", "claim")), true},
		"taken over":                     {claimWith("copy", madeBy("theirs", "claim"), unused), true},
		"released since a snapshot":      {claimWith("copy", madeBy("ours", "claim"), annotated(tie.Unused, "3")), true},
		"not yet told of a release":      {claimWith("copy", madeBy("ours", "claim"), annotated(tie.Unused, "1")), false},
		"that of a claim since restored": {claimWith("copy", madeBy("ours", "earlier"), unused), true},
	} {
		if got := mayBeUsed(claimWith("claim", provisional(`"releases":2`)), tc.there, "ours"); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAChaperonCountsAsBoundUnlessItIsKnownNotToBe(t *testing.T) {
	for phase, want := range map[v1alpha1.ChaperonPhase]bool{
		v1alpha1.ChaperonHeld: false, v1alpha1.ChaperonWaiting: false, v1alpha1.ChaperonDeclined: false,
		v1alpha1.ChaperonBound: true, v1alpha1.ChaperonFinished: true, v1alpha1.ChaperonLost: true, "": true,
	} {
		if mayHaveBeenBound(&v1alpha1.PodChaperon{Status: v1alpha1.PodChaperonStatus{Phase: phase}}) != want {
			t.Errorf("phase %q: want %t", phase, want)
		}
	}
	if !mayHaveBeenBound(nil) {
		t.Error("one that is gone counts as never bound")
	}
}

func TestHaveLeft(t *testing.T) {
	here, there := placement.Place{Node: "here"}, placement.Place{Node: "there"}
	for name, tc := range map[string]struct {
		users []*state.Entry
		want  bool
	}{
		"none is left":            {nil, true},
		"one waits in line":       {[]*state.Entry{{}}, false},
		"and another has gone on": {[]*state.Entry{{}, {Claim: there}}, true},
		"one is still moving":     {[]*state.Entry{{Claim: here, Offer: there}}, false},
		"one is coming":           {[]*state.Entry{{Claim: there}, {Offer: here}}, false},
	} {
		if got := haveLeft(tc.users, here.Node, false); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
