package containers

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"time"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// patience only ends a kubectl that is stuck.
const patience = 90 * time.Second

// kubectl runs the real one in the fixture's namespace of the source.
type kubectl struct {
	f *fixture.Fixture
	// over is nil for a command that opens no stream.
	over *transport
}

// command returns a command that is not started yet. It is killed after a while, or when the test ends.
func (k kubectl) command(args ...string) *exec.Cmd {
	k.f.Helper()
	binary, err := lab.Binary("kubectl")
	k.f.Must(err)
	ctx, cancel := context.WithTimeout(k.f.Context(), patience)
	k.f.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, append([]string{"--context", k.f.Source.Name, "--namespace", k.f.Namespace}, args...)...)
	cmd.Env = []string{"KUBECONFIG=" + k.f.Kubeconfig, "HOME=" + k.f.TempDir()}
	cmd.Stderr = k.f.Output()
	if k.over != nil {
		k.over.require(k.f, cmd)
	}
	return cmd
}

// run returns what a command wrote to its standard output, and ends the test if it fails.
func (k kubectl) run(args ...string) string {
	k.f.Helper()
	out, err := k.command(args...).Output()
	if err != nil {
		k.f.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// awaitOutput runs a command until it succeeds and prints a match.
func (k kubectl) awaitOutput(pattern string, args ...string) {
	k.f.Helper()
	wanted := regexp.MustCompile(pattern)
	k.f.Eventually(fmt.Sprintf("kubectl %v prints %q", args, pattern), func() error {
		cmd := k.command(args...)
		cmd.Stderr = nil
		out, err := cmd.CombinedOutput()
		return errors.Join(err, fixture.Want(wanted.Match(out), "it printed %q", out))
	})
}

// session is a kubectl that is still running.
type session struct {
	f     *fixture.Fixture
	stdin io.Writer
	lines *bufio.Scanner
}

// start runs a command until the test ends.
func (k kubectl) start(args ...string) session {
	k.f.Helper()
	cmd := k.command(args...)
	stdin, err := cmd.StdinPipe()
	k.f.Must(err)
	stdout, err := cmd.StdoutPipe()
	k.f.Must(err)
	k.f.Must(cmd.Start())
	k.f.Cleanup(func() { _ = cmd.Wait() }) // it has been killed by then
	return session{f: k.f, stdin: stdin, lines: bufio.NewScanner(stdout)}
}

func (s session) send(line string) {
	s.f.Helper()
	_, err := io.WriteString(s.stdin, line+"\n")
	s.f.Must(err)
}

// await reads until a line matches, and returns the submatches.
func (s session) await(pattern string) []string {
	s.f.Helper()
	wanted := regexp.MustCompile(pattern)
	var passed []string
	for s.lines.Scan() {
		if match := wanted.FindStringSubmatch(s.lines.Text()); match != nil {
			return match
		}
		passed = append(passed, s.lines.Text())
	}
	s.f.Fatalf("kubectl ended with no line like %q, after %q", pattern, passed)
	return nil
}

// forward forwards a pod's port until the test ends, and returns the local address.
func (k kubectl) forward(pod, port string) string {
	k.f.Helper()
	return k.start("port-forward", "--address=127.0.0.1", pod, ":"+port).await(`^Forwarding from (\S+)`)[1]
}
