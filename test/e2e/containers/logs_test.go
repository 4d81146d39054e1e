package containers

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
)

func wantLog(f *fixture.Fixture, pod *corev1.Pod, want string, flags ...string) {
	f.Helper()
	if log := (kubectl{f: f}).run(append([]string{"logs", pod.Name}, flags...)...); log != want {
		f.Errorf("with %v the log is %q, want %q", flags, log, want)
	}
}

func TestLogOfAPodThatHasEnded(t *testing.T) {
	f := parallel(t)
	pod := f.Submit("sum", realnode.Shell(`echo "the answer is $((6 * 7))"`), fixture.RunsOnce)
	f.AwaitPhase(pod, corev1.PodSucceeded)

	if ranOn := f.Delegate(pod, target).Spec.NodeName; ranOn != node.Name {
		t.Errorf("the delegate ran on %s, want %s", ranOn, node.Name)
	}
	wantLog(f, pod, "the answer is 42\n")
	wantLog(f, pod, "the answer is 42\n", "--follow")
}

func TestLogIsFollowedAndCut(t *testing.T) {
	f := parallel(t)
	k := kubectl{f: f}
	pod := f.Submit("talker", realnode.Shell("echo early; sleep infinity"))
	f.AwaitRunningIn(pod, target)
	followed := k.start("logs", "--follow", "--timestamps", pod.Name)
	followed.await(" early$")

	// This also puts the next line in a later second, which is all that --since-time can tell.
	k.awaitOutput("^$", "logs", "--since=2s", pod.Name)
	k.run("exec", pod.Name, "--", "sh", "-c", `printf 'late\nlast\n' > /proc/1/fd/1`)
	late, _, _ := strings.Cut(followed.await(`^\S+ late$`)[0], " ")
	followed.await(" last$")

	wantLog(f, pod, "early\nlate\nlast\n", "--since=1h")
	wantLog(f, pod, "late\nlast\n", "--since-time="+late)
	wantLog(f, pod, "last\n", "--tail=1")
}

func TestLogOfThePreviousContainer(t *testing.T) {
	f := parallel(t)
	// /dev/shm is the pod's, and outlives a container.
	pod := f.Submit("crasher", realnode.Shell(`
		if mkdir /dev/shm/crashed 2>/dev/null; then echo first; exit 1; fi
		echo second
		sleep infinity`))
	awaitRestart(f, pod)

	kubectl{f: f}.start("logs", "--follow", pod.Name).await("^second$")
	wantLog(f, pod, "first\n", "--previous")
}
