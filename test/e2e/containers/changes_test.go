package containers

import (
	"regexp"
	"testing"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
)

func TestDebugRunsAnEphemeralContainer(t *testing.T) {
	f := parallel(t)
	k := kubectl{f: f}
	pod := f.Submit("patient", realnode.Shell("exec sleep 12345"))
	f.AwaitRunningIn(pod, target)

	debugger := k.start("debug", pod.Name, "--stdin", "--quiet", "--profile=general", "--container=debugger", "--target=main",
		"--image="+realnode.BusyboxImage, "--image-pull-policy=Never", "--", "sh")
	debugger.send("xargs -0 echo < /proc/1/cmdline")
	debugger.await("^sleep 12345$")
	k.start("logs", "--follow", pod.Name, "--container=debugger").await("^sleep 12345$")
}

func TestNewImageRestartsTheContainer(t *testing.T) {
	const next = "lab.outrigger.dev/busybox:2"
	f := parallel(t)
	k := kubectl{f: f}
	f.Must(node.ImportBusybox(f.Ctx, next))
	pod := f.Submit("upgraded", realnode.Shell("cat "+realnode.ImageNameFile+"; echo; sleep infinity"))
	f.AwaitRunningIn(pod, target)

	k.run("set", "image", "pod", pod.Name, "main="+next)
	if image := awaitRestart(f, pod).Image; image != next {
		t.Errorf("the proxy pod's status has the image %s, want %s", image, next)
	}
	k.start("logs", "--follow", pod.Name).await("^" + regexp.QuoteMeta(next) + "$")
}

func TestResizeShowsInTheStatus(t *testing.T) {
	f := parallel(t)
	pod := f.Submit("resized", realnode.Shell("sleep infinity"), container(f, "resources: {requests: {cpu: 10m}, limits: {cpu: 200m}}"))
	awaitCPU := func(request, limit string) {
		f.Await(f.Source, pod, "has "+request+" to "+limit, func() error {
			status := statusOf(pod)
			has := status.Resources
			return fixture.Want(status.State.Running != nil && has != nil && has.Requests.Cpu().String() == request && has.Limits.Cpu().String() == limit,
				"its container has %v", &status)
		})
	}
	awaitCPU("10m", "200m")

	kubectl{f: f}.run("patch", "pod", pod.Name, "--subresource=resize", "--patch",
		`{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "50m"}, "limits": {"cpu": "400m"}}}]}}`)
	awaitCPU("50m", "400m")
	if restarts := statusOf(pod).RestartCount; restarts != 0 {
		t.Errorf("the container has restarted %d times", restarts)
	}
}
