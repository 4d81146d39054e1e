// Package sabotage shows that the chaos suite's checker can fail: it runs an Outrigger whose
// protocol is broken on purpose, and expects to be told.
package sabotage

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// The sabotage is the mistake that the protocol exists to avoid: it takes silence for a refusal.
const (
	sourceFile = "proxy/protocol/pod.go"
	sound      = "case phase == v1alpha1.ChaperonDeclined && unbound:"
	broken     = "case (phase == v1alpha1.ChaperonDeclined || !v.Home.SilentSince.IsZero()) && unbound:"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	program, err := buildBroken()
	if err != nil {
		fmt.Fprintln(os.Stderr, "building a broken outrigger:", err)
		os.Exit(1)
	}
	fixture.Main(m, lab.Options{
		Targets:      2,
		Outrigger:    program,
		SourceValues: lab.Values{"source": lab.Values{"extraArgs": []string{"--silence-timeout=1s"}}},
	}, func(l *lab.Lab) { shared = l })
}

// buildBroken compiles Outrigger with one line replaced, and leaves the source as it is.
func buildBroken() (program string, err error) {
	root, err := lab.Root()
	if err != nil {
		return "", err
	}
	original := filepath.Join(root, sourceFile)
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if count := strings.Count(string(source), sound); count != 1 {
		return "", fmt.Errorf("%s has %q %d times, want once: adapt the sabotage to the code", sourceFile, sound, count)
	}

	dir, err := os.MkdirTemp("", "outrigger-sabotage-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	replacement, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	mapping, err := json.Marshal(map[string]map[string]string{"Replace": {original: replacement}})
	if err := errors.Join(err,
		os.WriteFile(overlay, mapping, 0o600),
		os.WriteFile(replacement, []byte(strings.Replace(string(source), sound, broken, 1)), 0o600),
	); err != nil {
		return "", err
	}

	// At a fixed path, Go does not link it again while it is current.
	program = filepath.Join(root, "bin", "sabotaged-outrigger")
	build := exec.Command("go", "build", "-overlay="+overlay, "-ldflags=-s -w", "-o", program, "./cmd/outrigger")
	// As in the Makefile, or Kubernetes would be compiled again.
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return program, nil
}

func TestCheckerCatchesAClaimThatIsClearedOnSilence(t *testing.T) {
	f := fixture.New(t, shared)
	recorder, err := history.Record(t.Context(), shared, f.Namespace)
	f.Must(err)

	// With no scheduler at work, a candidate stays one.
	for _, target := range f.Targets {
		f.Must(target.Freeze(lab.Scheduler))
	}
	pod := f.Submit("job")
	awaitTargets := func(count int, what string, matches func(corev1.Pod) bool) (found []*lab.Cluster) {
		f.Eventually(fmt.Sprintf("%d targets have a %s", count, what), func() error {
			found = slices.DeleteFunc(slices.Clone(f.Targets), func(target *lab.Cluster) bool {
				return !slices.ContainsFunc(f.Copies(pod, target), matches)
			})
			return fixture.Want(len(found) == count, "%d have", len(found))
		})
		return found
	}
	released := func(pod corev1.Pod) bool { return len(pod.Spec.SchedulingGates) == 0 }

	silent := awaitTargets(1, "candidate", released)[0]
	silent.Link.Cut()
	defer silent.Link.Heal()
	awaitTargets(2, "candidate", released)
	for _, target := range f.Targets {
		f.Must(target.Thaw(lab.Scheduler))
	}
	awaitTargets(2, "delegate", func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })

	events, err := recorder.Events(t.Context())
	f.Must(err)
	violations := history.Check(events, nil).Violations
	for _, want := range []history.Breach{history.TwoCandidates, history.BoundTwice} {
		i := slices.IndexFunc(violations, func(v history.Violation) bool { return v.Breach == want })
		if i < 0 {
			t.Fatalf("the checker missed %q; it found %v", want, violations)
		}
		t.Log(violations[i])
	}
}
