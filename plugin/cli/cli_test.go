package cli

import (
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// A target writes part of the message, and the user's terminal shows it.
func FuzzExplanation(f *testing.F) {
	f.Add("Waiting. [a: \x1b[2Jgone] [b, c: ]")
	f.Add(". [a: ")
	f.Fuzz(func(t *testing.T, message string) {
		var e Explanation
		var out strings.Builder
		why := &reason.Explanation{Awaits: reason.Unplaceable, Words: message, Policy: message}
		why.Add(reason.Place{Target: message}, reason.Reason{Code: reason.Refused, Words: message})
		e.tell(why, platform)
		if e.Print(&Terminal{Out: &out, Err: &out}); strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Errorf("it prints %q", out.String())
		}
	})
}

func TestConvert(t *testing.T) {
	const head = "apiVersion: multicluster.admiralty.io/v1alpha1, metadata: {name: a}, "
	for _, tc := range []struct{ name, file, converted, problem string }{
		{"a file from Windows", "\ufeff---\r\n{" + head + "kind: Target, spec: {self: true}}\r\n---\r\n{" + head + "kind: Source, spec: {userName: u}}\r\n", "Target a;Source a;", ""},
		{"kubectl's list", "{apiVersion: v1, kind: List, items: [{" + head + "kind: ClusterTarget, spec: {self: false, kubeconfigSecret: {name: s}}}]}", "ClusterTarget a;", ""},
		{"kubectl's JSON for several objects", strings.Repeat(`{"apiVersion": "multicluster.admiralty.io/v1alpha1", "kind": "Target", "metadata": {"name": "a"}, "spec": {"self": true}}`+"\n", 2), "Target a;Target a;", ""},
		{"other objects", "{apiVersion: v1, kind: Secret, metadata: {name: a}}", "", ""},
		{"an unknown field", "{" + head + "kind: Target, spec: {self: true, weight: 2}}", "", "Target a is not converted: spec.weight has no counterpart: remove it"},
		{"no way in", "{" + head + "kind: Target, spec: {}}", "", "Target a is not converted: it has neither self nor kubeconfigSecret: set one"},
	} {
		objects, err := ReadManifests(strings.NewReader(tc.file))
		if err != nil {
			t.Fatalf("%s: %v", tc.name, err)
		}
		var converted strings.Builder
		var problem string
		ours, err := Convert(objects)
		for _, object := range ours {
			converted.WriteString(NameOf(object) + ";")
		}
		if err != nil {
			problem = err.Error()
		}
		if diff := cmp.Diff([]string{tc.converted, tc.problem}, []string{converted.String(), problem}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}
