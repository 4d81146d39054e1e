package operating

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// The page names its own namespaces and sets a default for all others, so it gets a lab of its own.
func TestOnboardingTeams(t *testing.T) {
	f := fixture.New(t, fixture.Start(t, lab.Options{Targets: 2, Autoscaler: true}))
	root, err := lab.Root()
	f.Must(err)
	shell := exec.CommandContext(t.Context(), "sh", "-exc", commandsOf(t, "teams.md"))
	shell.Dir, shell.Env = root, []string{"KUBECONFIG=" + f.Kubeconfig, "HOME=" + t.TempDir(), "PATH=" + filepath.Join(root, "bin")}
	out, err := shell.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}

	f.Eventually("the policies show their use", func() error {
		shown := f.Kubectl("get", "clusterplacementpolicies", "--output", `jsonpath={range .items[*]}{.metadata.name} {.status.summary} {.status.caps[0].waiting};{end}`)
		return fixture.Contains(shown, "default nvidia.com/gpu=2/2 3;vision nvidia.com/gpu=8/8 2;")
	})
	for namespace, want := range map[string][]int{"vision-train": {0, 5}, "vision-serve": {3, 0}, "speech": {2, 0}} {
		for i, target := range f.Targets {
			var pods corev1.PodList
			if f.Must(target.Client.List(f.Ctx, &pods, client.InNamespace(namespace))); len(pods.Items) != want[i] {
				t.Errorf("%s has %d pods in %s, want %d", namespace, len(pods.Items), target.Name, want[i])
			}
		}
	}
	for user, namespace := range map[string]string{"vision-admin": "vision-serve", "speech-admin": "speech"} {
		policy, stranger := "vision", "speech"
		if namespace == "speech" {
			policy, stranger = "default", "vision"
		}
		for command, want := range map[string]string{"queue": "Capped", "status": policy + " ", "explain deployment/workers": "ClusterPlacementPolicy " + policy} {
			f.Eventually(user+" is told of her cap by "+command, func() error {
				out, err := f.Try("kubectl", append(strings.Fields("outrigger "+command), "--namespace", namespace, "--as", user)...)
				return errors.Join(err, fixture.Contains(out, want), fixture.Want(!strings.Contains(out, stranger), "it names %s: %s", stranger, out))
			})
		}
		if out, err := f.Try("kubectl", "delete", "clusterplacementpolicy", policy, "--as", user); err == nil || !strings.Contains(out, "Forbidden") {
			t.Errorf("%s deletes her policy: %s", user, out)
		}
	}
}
