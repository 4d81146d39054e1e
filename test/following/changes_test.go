package following

import (
	"errors"
	"fmt"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestLaterChangesReachTheDelegate(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one), fixture.Labelled("stage", "1"), fixture.Annotated("note", "old"), fixture.Needs("cpu", "1"))
	delegate := f.AwaitRunningIn(pod, one)
	f.Edit(one, delegate, func() { delegate.Labels["theirs"] = "kept" })

	f.Kubectl("label", "pod", pod.Name, "stage-", "new=yes")
	f.Kubectl("annotate", "pod", pod.Name, "--overwrite", "note=new")
	f.Kubectl("set", "image", "pod", pod.Name, "main=example.com/app:2")
	f.Kubectl("patch", "pod", pod.Name, "--patch", `{"spec": {"activeDeadlineSeconds": 3600}}`)
	f.Kubectl("patch", "pod", pod.Name, "--subresource", "resize", "--patch", `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}}]}}`)
	f.Kubectl("debug", pod.Name, "--image", "busybox", "--container", "debugger", "--profile", "general")
	f.Await(one, delegate, "has changed", func() error {
		main := delegate.Spec.Containers[0]
		if delegate.Spec.ActiveDeadlineSeconds == nil || len(delegate.Spec.EphemeralContainers) == 0 {
			return errors.New("it has no deadline or no debugger")
		}
		got := fmt.Sprintln(delegate.Labels["stage"], delegate.Labels["new"], delegate.Labels["theirs"], delegate.Annotations["note"], main.Image,
			main.Resources.Requests.Cpu(), *delegate.Spec.ActiveDeadlineSeconds, delegate.Spec.EphemeralContainers[0].Name)
		return fixture.Contains(got, " yes kept new example.com/app:2 2 3600 debugger")
	})
	if delegate.Labels["stage"] != "" || delegate.Labels[v1alpha1.SourceIDLabel] == "" {
		t.Errorf("the delegate has the labels %v", delegate.Labels)
	}

	t.Log("What the target refuses is said, and holds up nothing else")
	f.Kubectl("patch", "pod", pod.Name, "--subresource", "resize", "--patch", `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "12"}, "limits": {"cpu": "12"}}}]}}`)
	f.AwaitEvent(pod, "NotUpdatedInTarget", "target-1: ", "cpu")
	f.Kubectl("label", "pod", pod.Name, "--overwrite", "new=again")
	f.Await(one, delegate, "has changed again", func() error { return fixture.Want(delegate.Labels["new"] == "again", "not yet") })
}

func TestPodPatch(t *testing.T) {
	f := fixture.Alone(t)
	f.CreateForNow(two, &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "nvidia"}, Handler: "nvidia", Overhead: &nodev1.Overhead{PodFixed: corev1.ResourceList{"memory": *lab.CPU.Resources.Cpu()}}})
	shape := lab.GPU
	shape.Taints = []corev1.Taint{{Key: string(lab.ResourceGPU), Effect: corev1.TaintEffectNoSchedule}}
	f.AddNode(two, shape)
	f.AwaitAllocatable(two, lab.ResourceGPU, 1)
	f.EditTarget(two, func(*v1alpha1.ClusterTarget) {})
	f.Kubectl("patch", "clustertarget", two.Name, "--type", "merge", "--patch-file", fixture.Example("pod-patch.yaml"))
	f.AwaitReady(f.ClusterTarget(two), "Connected")

	pod := f.Submit("pod", f.Spec("containers: [{name: main, image: 'nginx:1.29'}]"), fixture.Needs(lab.ResourceGPU, "1"))
	delegate := f.AwaitRunningIn(pod, two)
	if image := delegate.Spec.Containers[0].Image; image != "mirror.example.com/hub/library/nginx:1.29" || delegate.Spec.Overhead == nil {
		t.Errorf("the delegate has the image %s and the overhead %v", image, delegate.Spec.Overhead)
	}

	t.Log("A running pod keeps the patch that it began with")
	f.EditTarget(two, func(target *v1alpha1.ClusterTarget) { target.Spec.PodPatch = nil })
	f.Kubectl("set", "image", "pod", pod.Name, "main=nginx:1.30")
	f.Await(two, delegate, "has its new image", func() error {
		return fixture.Contains(delegate.Spec.Containers[0].Image, "mirror.example.com/hub/library/nginx:1.30")
	})
}

func TestDelegateTalksToTheSource(t *testing.T) {
	f := fixture.Alone(t)
	f.Create(f.Source, &corev1.ServiceAccount{ObjectMeta: f.Meta("operator")})
	pod := f.Submit("pod", fixture.OnlyIn(one), fixture.Annotated(v1alpha1.SourceAPIAnnotation, ""), f.Spec("serviceAccountName: operator"))
	f.AwaitMessage(pod, "needs the chart value source.apiServerURL")

	f.Reinstall(lab.Values{"source": lab.Values{"apiServerURL": f.Source.Config.Host}})
	delegate := f.AwaitRunningIn(pod, one)
	credentials := &corev1.Secret{ObjectMeta: f.Meta(delegate.Spec.Volumes[0].Secret.SecretName)}
	// This is what a client makes of a container's variables and files.
	whoAmI := func() (string, error) {
		env := delegate.Spec.Containers[0].Env
		clientset, err := kubernetes.NewForConfig(&rest.Config{
			Host: "https://" + env[0].Value + ":" + env[1].Value, BearerToken: string(credentials.Data["token"]), TLSClientConfig: rest.TLSClientConfig{CAData: credentials.Data["ca.crt"]},
		})
		f.Must(err)
		review, err := clientset.AuthenticationV1().SelfSubjectReviews().Create(f.Ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		return review.Status.UserInfo.Username, err
	}
	f.Must(f.Reload(one, credentials))
	if user, err := whoAmI(); user != "system:serviceaccount:"+f.Namespace+":operator" || len(delegate.Spec.Volumes) != 1 {
		t.Fatalf("the delegate is %q (%v), with the volumes %v", user, err, delegate.Spec.Volumes)
	}

	t.Log("A new leader renews the token, as it cannot know its age")
	first := string(credentials.Data["token"])
	f.Kill(f.Source, lab.Proxy)()
	f.Await(one, credentials, "is renewed", func() error { return fixture.Want(string(credentials.Data["token"]) != first, "not yet") })

	t.Log("It dies with the pod")
	f.Clear()
	f.AwaitGone(one, credentials)
	f.Eventually("the token is void", func() error { _, err := whoAmI(); return fixture.Contains(fmt.Sprint(err), "Unauthorized") })
}

func TestFieldThatTheTargetWouldDropIsDeclined(t *testing.T) {
	f := fixture.Parallel(t)
	// The source would drop it too, so this goes past the source. test/e2e has older targets.
	chaperon := &v1alpha1.PodChaperon{ObjectMeta: f.Meta("gated"), Spec: v1alpha1.PodChaperonSpec{WhenFull: v1alpha1.WhenFullDecline}}
	chaperon.Spec.Template.Raw = []byte(`{"spec": {"schedulingGroup": {"podGroupName": "g"}, "containers": [{"name": "main", "image": "main"}]}}`)
	f.CreateForNow(one, chaperon)
	f.Await(one, chaperon, "is declined", func() error {
		return fixture.Contains(chaperon.Status.Message, "turned off there: spec.schedulingGroup")
	})
}

func TestWarningsComeBackWithoutAFlood(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one))
	delegate := f.AwaitRunningIn(pod, one)
	warn := func(serial int, reason, message string) {
		f.Create(one, &corev1.Event{
			ObjectMeta: f.Meta(fmt.Sprintf("event-%03d", serial)), Type: corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: f.Namespace, Name: delegate.Name, UID: delegate.UID},
		})
	}
	for i := range 50 {
		warn(i, "Unhealthy", fmt.Sprint("Readiness probe failed: attempt ", i))
	}
	warn(50, "FailedMount", "secret not found")
	f.AwaitEvent(pod, "FailedMount", "target-1: secret not found")
	f.AwaitEvent(pod, "Unhealthy", "attempt 0")
	if count := len(f.Events(pod, "Unhealthy")); count != 1 {
		t.Errorf("50 warnings made %d events", count)
	}
	f.Must(fixture.Contains(f.Kubectl("describe", "pod", pod.Name), "Readiness probe failed"))
}
