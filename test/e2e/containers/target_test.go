package containers

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
)

func TestPodRunsInARealContainer(t *testing.T) {
	f := fixture.New(t, shared)
	pod := f.Submit("sum", realnode.Shell(`echo "the answer is $((6 * 7))"`), fixture.RunsOnce)
	f.AwaitPhase(pod, corev1.PodSucceeded)

	delegate := f.Delegate(pod, target)
	if delegate.Spec.NodeName != node.Name {
		t.Errorf("the delegate ran on %s, want %s", delegate.Spec.NodeName, node.Name)
	}
	if log := (kubectl{f: f, cluster: target}).run("logs", delegate.Name); log != "the answer is 42\n" {
		t.Errorf("its log is %q", log)
	}
}

// If one of these fails, the node is at fault, and not the way to it from the source.
func TestKubectlReachesADelegateInItsTarget(t *testing.T) {
	f := fixture.New(t, shared)
	pod := f.Submit("server", realnode.Shell(`
		echo served > /tmp/index.html
		httpd -p 8080 -h /tmp
		echo listening
		while read -r line; do echo "heard $line"; done`,
	), func(pod *corev1.Pod) { pod.Spec.Containers[0].Stdin = true })
	delegate := f.AwaitRunningIn(pod, target).Name
	kubectl{f: f, cluster: target}.start("logs", "--follow", delegate).await("^listening$")

	for transport, env := range map[string][]string{"WebSocket": webSocket, "SPDY": spdy} {
		verb := func(name string, test func(*fixture.Fixture, kubectl)) {
			t.Run(name+" over "+transport, func(t *testing.T) {
				// Not f.For, which would delete the pod.
				sub := *f
				sub.TB = t
				test(&sub, kubectl{f: &sub, cluster: target, env: env})
			})
		}

		verb("exec", func(f *fixture.Fixture, k kubectl) {
			out, err := k.command("exec", delegate, "--", "sh", "-c", "cat /tmp/index.html; exit 3").Output()
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || string(out) != "served\n" {
				f.Errorf("it printed %q and ended with %v, want the file and status 3", out, err)
			}
		})

		verb("attach", func(_ *fixture.Fixture, k kubectl) {
			attached := k.start("attach", "--stdin", "--quiet", delegate)
			attached.send(transport)
			attached.await("^heard " + transport + "$")
		})

		verb("cp", func(f *fixture.Fixture, k kubectl) {
			sent, received := filepath.Join(f.TempDir(), "sent"), filepath.Join(f.TempDir(), "received")
			f.Must(os.WriteFile(sent, []byte(transport), 0o600))
			k.run("cp", sent, delegate+":tmp/copy")
			k.run("cp", delegate+":tmp/copy", received)
			content, err := os.ReadFile(received)
			f.Must(errors.Join(err, fixture.Want(string(content) == transport, "%q came back", content)))
		})

		verb("port-forward", func(f *fixture.Fixture, k kubectl) {
			response, err := http.Get("http://" + k.forward(delegate, "8080"))
			f.Must(err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			f.Must(errors.Join(err, fixture.Want(string(body) == "served\n", "it served %q", body)))
		})
	}
}
