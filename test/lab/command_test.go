package lab

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"outrigger.dev/outrigger/test/lab/internal/process"
)

// cli drives bin/lab and bin/kubectl as a script would.
type cli struct {
	t   *testing.T
	dir directory
}

func (c cli) run(binary string, args ...string) (string, error) {
	c.t.Helper()
	path, err := Binary(binary)
	must(c.t, err)
	cmd := exec.Command(path, args...)
	cmd.Env = []string{"HOME=" + string(c.dir), "KUBECONFIG=" + c.dir.kubeconfig()}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (c cli) lab(args ...string) {
	c.t.Helper()
	if output, err := c.run("lab", append(args, "--dir", string(c.dir))...); err != nil {
		c.t.Fatalf("lab %v: %v\n%s", args, err, output)
	}
}

func (c cli) labRefuses(want string, args ...string) {
	c.t.Helper()
	if output, err := c.run("lab", append(args, "--dir", string(c.dir))...); err == nil || !strings.Contains(output, want) {
		c.t.Errorf("lab %v: %v\n%s\nwant a failure with %q", args, err, output, want)
	}
}

// expect runs kubectl, and checks whether it succeeds. One that should fail gets little time.
func (c cli) expect(success bool, args ...string) string {
	c.t.Helper()
	timeout := time.Second
	if success {
		timeout = patience
	}
	output, err := c.run("kubectl", append(args, "--request-timeout="+timeout.String())...)
	if (err == nil) != success {
		c.t.Fatalf("kubectl %v: %v\n%s\nwant success: %t", args, err, output, success)
	}
	return output
}

func (c cli) identity(name string) process.Identity {
	c.t.Helper()
	id, err := process.Recorded(c.dir.record(name))
	must(c.t, err)
	return id
}

func (c cli) expectNoProcess() {
	c.t.Helper()
	names, err := c.dir.recordedNames()
	must(c.t, err)
	for _, name := range names {
		if id := c.identity(name); id.Alive() {
			c.t.Errorf("%s is still running, as process %d", name, id.PID)
		}
	}
}

// linkURL reads the address of a target's link from the kubeconfig that the source was given.
func (c cli) linkURL() string {
	c.t.Helper()
	secret := c.expect(true, "get", "clustertarget", "target-1", "-o", "jsonpath={.spec.kubeconfigSecret.name}")
	config := c.expect(true, "get", "secret", "-n", Namespace, secret, "-o", "go-template={{.data.config | base64decode}}")
	path := filepath.Join(c.t.TempDir(), "config")
	must(c.t, writeFile(path, []byte(config)))
	return c.expect(true, "--kubeconfig", path, "config", "view", "-o", "jsonpath={.clusters[0].cluster.server}")
}

func TestCommands(t *testing.T) {
	// The path is longer than a Unix socket's may be.
	c := cli{t: t, dir: directory(filepath.Join(t.TempDir(), strings.Repeat("long", 30)))}
	t.Cleanup(func() { c.lab("down") })
	readyz := []string{"--context=target-1", "get", "--raw=/readyz"}
	optIn := []string{"run", "probe", "-n", "lab-probe", "--image=image", "--annotations=outrigger.dev/elect=", "--dry-run=server"}

	c.lab("up", "--targets=1")
	c.expect(true, "get", "node", "outrigger-target-1")
	c.labRefuses("already running", "up")
	c.labRefuses(`no cluster "target-2"`, "kill", "target-2/agent")
	c.labRefuses(`no component "proxy"`, "kill", "target-1/proxy")
	c.labRefuses("not a delay", "link", "target-1", "delay=soon")
	c.lab("stock", "target-1", "out")

	t.Log("A link's faults touch only the source's way to the target")
	viaLink := append([]string{"--server=" + c.linkURL()}, readyz...)
	c.lab("link", "target-1", "cut")
	c.expect(false, viaLink...)
	c.expect(true, readyz...)
	c.lab("link", "target-1", "heal")
	c.lab("link", "target-1", "delay=50ms")
	c.expect(true, viaLink...)

	t.Log("An API server answers only while it runs")
	for _, verbs := range [][2]string{{"freeze", "thaw"}, {"kill", "start"}} {
		c.lab(verbs[0], "target-1/apiserver")
		c.expect(false, readyz...)
		c.lab(verbs[1], "target-1/apiserver")
		c.expect(true, readyz...)
	}

	t.Log("The webhook is served by whichever replica is left")
	c.lab("freeze", "source/proxy-0")
	c.expect(true, optIn...)
	c.lab("thaw", "source/proxy-0")
	c.lab("kill", "source/proxy-1")
	c.expect(true, optIn...)
	c.lab("kill", "source/proxy")
	c.expect(false, optIn...)
	c.lab("start", "source/proxy")
	c.expect(true, optIn...)

	t.Log("A replica that dies by itself is started again")
	crashed := c.identity("target-1/agent-0")
	must(t, crashed.End(t.Context(), syscall.SIGKILL))
	eventually(t, "a new agent", true, func(context.Context) (bool, error) { return c.identity("target-1/agent-0").Alive(), nil })

	t.Log("down leaves no process, frozen or not")
	c.lab("freeze", "target-1/agent")
	c.lab("down")
	c.expectNoProcess()
	c.labRefuses("no lab is running", "thaw", "target-1/agent")

	t.Log("up starts afresh, and down needs no supervisor")
	c.lab("up", "--targets=0", "--bare")
	c.expect(false, "get", "node", "outrigger-target-1")
	c.lab("freeze", "source/scheduler")
	must(t, c.identity(supervisorName).End(t.Context(), syscall.SIGKILL))
	c.lab("down")
	c.expectNoProcess()
}
