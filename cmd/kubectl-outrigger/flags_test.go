package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestTheSourcesCredentialsAreNotSentToATarget(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	err := os.WriteFile(path, []byte(`{apiVersion: v1, kind: Config, current-context: hub,
contexts: [{name: hub, context: {cluster: hub, user: me}}, {name: east, context: {cluster: east, user: me}}], users: [{name: me, user: {token: stored}}],
clusters: [{name: hub, cluster: {server: "https://hub.invalid"}}, {name: east, cluster: {server: "https://east.invalid"}}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	root := &cobra.Command{}
	g := newGlobals(root)
	if err := root.ParseFlags([]string{"--kubeconfig", path, "-s", "https://other.invalid", "--token=given", "--as=ana", "--as-group=ml", "--request-timeout=5", "-v=0"}); err != nil {
		t.Fatal(err)
	}
	source, err := g.loadSource("")
	if err != nil || source.Host != "https://other.invalid" || source.BearerToken != "given" || source.Impersonate.UserName != "ana" || source.Timeout != 5*time.Second {
		t.Errorf("the source has %v, and the error %v", source, err)
	}
	target, err := g.loadTarget("east")
	if err != nil || target.Host != "https://east.invalid" || target.BearerToken != "stored" || target.Impersonate.UserName != "ana" || len(target.Impersonate.Groups) != 1 {
		t.Errorf("the target has %v, and the error %v", target, err)
	}
}

func TestObjectNamedBy(t *testing.T) {
	for args, want := range map[string]string{
		"train": "pod train", "job/train": "job train", "job train": "job train", "po train": "po train",
		"": "", "job/": "", "/train": "", "a/b/c": "", "job/a job/b": "", "job a b": "",
	} {
		kind, name, err := objectNamedBy(strings.Fields(args))
		if got := strings.TrimSpace(kind + " " + name); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", args, got, err, want)
		}
	}
}
