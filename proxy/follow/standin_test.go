package follow

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestJudgeStandIn(t *testing.T) {
	const staging, production = "{data: {host: staging}}", "{data: {host: production}}"
	const perCluster = "{metadata: {annotations: {outrigger.dev/per-cluster: ''}}, data: {host: staging}}"
	const reader, admin = "metadata: {annotations: {eks.amazonaws.com/role-arn: reader}}", "metadata: {annotations: {eks.amazonaws.com/role-arn: admin}}"
	for _, tc := range []struct {
		name             string
		kind             copies.Kind
		original, theirs string
		anotherSources   bool
		refusal          string
	}{
		{"the target's own is alike", copies.Secrets, staging, "{metadata: {labels: {team: ml}}, data: {host: staging}}", false, ""},
		{"it differs", copies.Secrets, staging, production, false, "it has its own Secret db, which differs"},
		{"in its type", copies.Secrets, staging, "{type: kubernetes.io/tls, data: {host: staging}}", false, "differs"},
		{"and is meant to", copies.Secrets, perCluster, production, false, ""},
		{"or is not", copies.Secrets, "{metadata: {annotations: {outrigger.dev/per-cluster: 'false'}}}", production, false, "differs"},
		{"only the target has one", copies.Secrets, "", production, false, ""},
		{"the target's account gives that cloud's identity", copies.ServiceAccounts, reader, admin, false, ""},
		{"another source's copy is alike", copies.Secrets, staging, staging, true, ""},
		{"it differs, and is not the target's choice", copies.Secrets, perCluster, production, true, "another source's"},
		{"it has no original here", copies.Secrets, "", production, true, "missing in the source"},
		{"another source's account has its identity", copies.ServiceAccounts, reader, admin, true, "another source's"},
		{"or the same", copies.ServiceAccounts, reader, reader, true, ""},
	} {
		var original *unstructured.Unstructured
		if tc.original != "" {
			original = object(t, tc.original)
		}
		theirs := object(t, tc.theirs)
		if tc.anotherSources {
			theirs = kinds[tc.kind].copyOf(theirs, nil, copies.Marks{Labels: labels.Set{v1alpha1.SourceIDLabel: "other"}}, nil)
		}
		got := JudgeStandIn(copies.Ref{Kind: tc.kind, Name: "db"}, original, theirs, nil)
		if (got == nil) != (tc.refusal == "") || !strings.Contains(fmt.Sprint(got), tc.refusal) {
			t.Errorf("%s: got %v, want %q", tc.name, got, tc.refusal)
		}
	}
}
