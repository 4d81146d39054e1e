package containers

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
)

func TestStreamsReachTheContainer(t *testing.T) {
	f := parallel(t)
	pod := f.Submit("server", realnode.Shell(`
		echo served > /tmp/index.html
		httpd -p 8080 -h /tmp
		echo listening
		while read -r line; do echo "heard $line"; done`,
	), func(pod *corev1.Pod) { pod.Spec.Containers[0].Stdin = true })
	f.AwaitRunningIn(pod, target)
	kubectl{f: f}.start("logs", "--follow", pod.Name).await("^listening$")

	overEachTransport(t, f, "exec", func(f *fixture.Fixture, k kubectl) {
		out, err := k.command("exec", pod.Name, "--", "sh", "-c", "cat /tmp/index.html; echo aside >&2; exit 3").Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || string(out) != "served\n" {
			f.Errorf("it printed %q and ended with %v, want the file and status 3", out, err)
		}
	})

	overEachTransport(t, f, "exec with input", func(f *fixture.Fixture, k kubectl) {
		// sort prints nothing until the end of its input has arrived too.
		cmd := k.command("exec", "--stdin", pod.Name, "--", "sort")
		cmd.Stdin = strings.NewReader("b\na\n")
		out, err := cmd.Output()
		f.Must(errors.Join(err, fixture.Want(string(out) == "a\nb\n", "it printed %q", out)))
	})

	overEachTransport(t, f, "attach", func(_ *fixture.Fixture, k kubectl) {
		attached := k.start("attach", "--stdin", "--quiet", pod.Name)
		attached.send(k.over.name)
		attached.await("^heard " + k.over.name + "$")
	})

	overEachTransport(t, f, "cp", func(f *fixture.Fixture, k kubectl) {
		content := make([]byte, 1<<20) // more than any buffer on the way
		rand.Read(content)
		sent, received := filepath.Join(f.TempDir(), "sent"), filepath.Join(f.TempDir(), "received")
		f.Must(os.WriteFile(sent, content, 0o600))
		k.run("cp", sent, pod.Name+":tmp/copy")
		k.run("cp", pod.Name+":tmp/copy", received)
		back, err := os.ReadFile(received)
		f.Must(errors.Join(err, fixture.Want(bytes.Equal(back, content), "%d other bytes came back", len(back))))
	})

	overEachTransport(t, f, "port-forward", func(f *fixture.Fixture, k kubectl) {
		response, err := http.Get("http://" + k.forward(pod.Name, "8080"))
		f.Must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		f.Must(errors.Join(err, fixture.Want(string(body) == "served\n", "it served %q", body)))
	})
}
