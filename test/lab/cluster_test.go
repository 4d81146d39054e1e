package lab

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// eventually waits until get returns want.
func eventually[T comparable](t *testing.T, what string, want T, get func(context.Context) (T, error)) {
	t.Helper()
	must(t, waitFor(t.Context(), what, func(ctx context.Context) error {
		got, err := get(ctx)
		if err == nil && got != want {
			err = fmt.Errorf("got %v; want %v", got, want)
		}
		return err
	}))
}

func createPod(t *testing.T, c *Cluster, name string, options ...podOption) *corev1.Pod {
	t.Helper()
	pod := waitingPod(name, options...)
	pod.UID = ""
	must(t, c.Client.Create(t.Context(), pod))
	return pod
}

func annotated(key, value string) podOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func waitForPhase(t *testing.T, c *Cluster, pod *corev1.Pod, phase corev1.PodPhase) {
	t.Helper()
	eventually(t, "the phase of pod "+pod.Name, phase, func(ctx context.Context) (corev1.PodPhase, error) {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		return pod.Status.Phase, err
	})
}

func waitForEvent(t *testing.T, c *Cluster, pod *corev1.Pod, reason string) {
	t.Helper()
	eventually(t, "event "+reason, true, func(ctx context.Context) (bool, error) {
		var events corev1.EventList
		err := c.Client.List(ctx, &events, client.MatchingFields{"involvedObject.uid": string(pod.UID), "reason": reason, "source": autoscalerComponent})
		return len(events.Items) > 0, err
	})
}

func TestBareCluster(t *testing.T) {
	l, err := Start(t.Context(), Options{Dir: t.TempDir(), Targets: 1, Autoscaler: true, SkipProduct: true, Logf: t.Logf})
	must(t, err)
	t.Cleanup(l.Stop)
	c := l.Targets[0]

	t.Run("annotations script a pod's end", func(t *testing.T) {
		succeeds := createPod(t, c, "succeeds", annotated(RunForAnnotation, "100ms"))
		fails := createPod(t, c, "fails", annotated(ExitCodeAnnotation, "3"), func(pod *corev1.Pod) {
			pod.Spec.InitContainers = []corev1.Container{
				{Name: "init", Image: "image"},
				{Name: "sidecar", Image: "image", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
			}
		})
		waitForPhase(t, c, succeeds, corev1.PodSucceeded)
		waitForPhase(t, c, fails, corev1.PodFailed)
		if code := fails.Status.ContainerStatuses[0].State.Terminated.ExitCode; code != 3 {
			t.Errorf("the exit code is %d; want 3", code)
		}
	})

	t.Run("a deleted pod takes its time, and keeps its finalizer", func(t *testing.T) {
		pod := createPod(t, c, "slow", annotated(StopAfterAnnotation, "1s"), func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/keep"} })
		waitForPhase(t, c, pod, corev1.PodRunning)
		began := time.Now()
		must(t, c.Client.Delete(t.Context(), pod))
		waitForPhase(t, c, pod, corev1.PodFailed)
		if took := time.Since(began); took < time.Second {
			t.Errorf("the pod stopped after %v; want 1s", took)
		}
		eventually(t, "the grace period to be cut short", 0, func(ctx context.Context) (int64, error) {
			err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
			return *pod.DeletionGracePeriodSeconds, err
		})
	})

	t.Run("the autoscaler fails, backs off, delivers and shrinks", func(t *testing.T) {
		c.Autoscaler.SetProvisionDelay(0)
		c.Autoscaler.SetIdleTime(0)
		c.Autoscaler.SetStock(OutOfStock)
		pod := createPod(t, c, "gpu", asks(ResourceGPU, "1"))
		for _, reason := range []string{TriggeredScaleUp, NotTriggerScaleUp} {
			waitForEvent(t, c, pod, reason)
		}

		c.Autoscaler.SetStock(InStock)
		waitForPhase(t, c, pod, corev1.PodRunning)

		must(t, c.Client.Delete(t.Context(), pod))
		eventually(t, "the GPU pool to shrink", 0, func(ctx context.Context) (int, error) {
			var nodes corev1.NodeList
			err := c.Client.List(ctx, &nodes, client.MatchingLabels{PoolLabel: GPU.Pool})
			return len(nodes.Items), err
		})
	})
}
