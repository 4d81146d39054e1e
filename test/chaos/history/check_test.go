package history

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	proxy  = Event{Pod: "job", Kind: Proxy, Cluster: "source", UID: "proxy", Phase: corev1.PodPending}
	first  = Event{Pod: "job", Kind: Copy, Cluster: "east", UID: "first", Phase: corev1.PodPending}
	second = Event{Pod: "job", Kind: Copy, Cluster: "west", UID: "second", Phase: corev1.PodPending}
	offer  = Event{Pod: "job", Kind: Chaperon, Cluster: "east", UID: "offer"}

	delegate = first.on("node")
	placed   = proxy.on("outrigger-east")
	// ending takes first from a candidate to a clean end.
	ending = []Event{delegate, placed, delegate.succeeded(), placed.succeeded(), placed.succeeded().gone(), delegate.succeeded().gone()}
)

func (e Event) on(node string) Event { e.Node = node; return e }
func (e Event) gated() Event         { e.Gated = true; return e }
func (e Event) deleting() Event      { e.Deleting = true; return e }
func (e Event) gone() Event          { e.Gone = true; return e }
func (e Event) succeeded() Event     { e.Phase = corev1.PodSucceeded; return e }
func (e Event) failed() Event        { e.Phase = corev1.PodFailed; return e }

func TestCheck(t *testing.T) {
	sibling, namesake, stranger := first, proxy, second
	sibling.UID, namesake.UID, stranger.Pod = "sibling", "namesake", "other"

	for name, tt := range map[string]struct {
		// The history is before, then ending unless the pod is interrupted or unfinished, then after.
		before, after           []Event
		interrupted, unfinished bool
		want                    []Breach
	}{
		"placed at once": {before: []Event{proxy, first.gated(), first}},
		"held in one target while a candidate in another": {
			before: []Event{proxy, second, first.gated(), second.deleting(), first, second.gone()},
		},
		"a candidate that vanished": {before: []Event{proxy, second, second.gone(), first}},
		"another pod's candidate":   {before: []Event{proxy, stranger, first, stranger.gone()}},
		"released before the other is withdrawn": {
			before: []Event{proxy, second, first, second.gone()},
			want:   []Breach{TwoCandidates},
		},
		"two candidates in one target": {
			before: []Event{proxy, sibling, first, sibling.gone()},
			want:   []Breach{TwoCandidates},
		},
		"bound again after all is gone": {
			before: []Event{proxy, first},
			after:  []Event{second, second.on("node"), second.on("node").gone()},
			want:   []Breach{BoundTwice},
		},
		"bound twice in one target, while being deleted": {
			before: []Event{proxy, delegate, sibling.on("node").deleting(), sibling.gone()},
			want:   []Breach{BoundTwice},
		},
		"proxy pod bound before its delegate": {before: []Event{proxy, first, placed}, want: []Breach{WrongNode}},
		"proxy pod bound to another target": {
			before: []Event{proxy, delegate, proxy.on("outrigger-west")},
			want:   []Breach{WrongNode},
		},
		"a delegate that runs again": {before: []Event{proxy, delegate.succeeded()}, want: []Breach{PhaseChanged}},
		"a proxy pod that changes its result": {
			before:      []Event{proxy, delegate.succeeded(), placed.succeeded(), placed.failed().gone(), delegate.succeeded().gone()},
			interrupted: true,
			want:        []Breach{PhaseChanged},
		},
		"success with no run": {
			before:     []Event{proxy, proxy.succeeded(), proxy.succeeded().gone()},
			unfinished: true,
			want:       []Breach{FalseSuccess},
		},
		"failed by its deletion": {
			before:      []Event{proxy, delegate, placed.deleting().failed(), placed.failed().gone(), delegate.gone()},
			interrupted: true,
		},
		"failed before its deletion": {
			before:      []Event{proxy, proxy.failed(), proxy.failed().gone()},
			interrupted: true,
			want:        []Breach{Failed},
		},
		"deleted by something else": {before: []Event{proxy, proxy.gone()}, unfinished: true, want: []Breach{NeverSucceeded}},
		"stuck":                     {before: []Event{proxy}, unfinished: true, want: []Breach{NeverSucceeded, LeftBehind}},
		"a chaperon stays":          {before: []Event{proxy, offer}, want: []Breach{LeftBehind}},
		"a late pod stays":          {before: []Event{proxy}, after: []Event{second.gated().deleting()}, want: []Breach{LeftBehind}},
		"a name used twice":         {before: []Event{namesake, namesake.gone(), proxy}, want: []Breach{NameReused}},
	} {
		t.Run(name, func(t *testing.T) {
			events, interrupted := tt.before, sets.New(stranger.Pod)
			if tt.interrupted {
				interrupted.Insert(proxy.Pod)
			} else if !tt.unfinished {
				events = slices.Concat(events, ending, tt.after)
			}
			var got []Breach
			for _, violation := range Check(events, interrupted).Violations {
				got = append(got, violation.Breach)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("breaches (-want +got):\n%s", diff)
			}
		})
	}
}

func TestCheckCountsMoves(t *testing.T) {
	refused, declined := offer, offer
	refused.UID, declined.UID = "refused", "declined"
	events := slices.Concat([]Event{proxy, refused, refused.gone(), declined, second, second, second.gone(), declined.gone(), offer, first}, ending, []Event{offer.gone()})
	if diff := cmp.Diff(Report{Pods: 1, Succeeded: 1, MovedOffers: 2, MovedCandidates: 1}, Check(events, nil)); diff != "" {
		t.Errorf("report (-want +got):\n%s", diff)
	}
}
