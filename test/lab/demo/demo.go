// Package demo shows Outrigger's main job in a lab of its own, and checks what it shows.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/lab"
)

const (
	example   = "examples/gpu-job.yaml"
	namespace = "demo"
	jobName   = "train"

	storyTimeout = 2 * time.Minute
	gpuColumn    = `GPU:.status.allocatable.nvidia\.com/gpu`
)

// Run starts a lab in a temporary directory, tells the story, and cleans up. After a failure it
// keeps the logs.
func Run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "outrigger-demo-")
	if err != nil {
		return err
	}
	switch err := runIn(ctx, dir, out); {
	case ctx.Err() != nil:
		return errors.Join(errors.New("interrupted; the clusters are stopped"), os.RemoveAll(dir))
	case err != nil:
		return fmt.Errorf("%w\nThe clusters are stopped, and their logs are in %s", err, filepath.Join(dir, "logs"))
	}
	fmt.Fprintln(out, "\nThe clusters are stopped. `make lab` starts some that stay up.")
	return os.RemoveAll(dir)
}

func runIn(ctx context.Context, dir string, out io.Writer) error {
	l, err := lab.Start(ctx, lab.Options{
		Dir:        dir,
		Targets:    3,
		Autoscaler: true,
		Logf:       func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) },
	})
	if err != nil {
		return err
	}
	defer l.Stop()

	ctx, cancel := context.WithTimeout(ctx, storyTimeout)
	defer cancel()
	s := &story{lab: l, out: out}
	for _, step := range []func(context.Context) error{s.prepare, s.submit, s.showWaiting, s.showScaleUp, s.showBinding, s.showCompletion} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// story is the demo's steps, and what each leaves for the next.
type story struct {
	lab  *lab.Lab
	out  io.Writer
	pods *timeline
	// chosen is the target that was asked to grow.
	chosen *lab.Cluster
}

func (s *story) prepare(ctx context.Context) (err error) {
	for _, target := range s.lab.Targets {
		// Orders are held until the waiting pod has been shown, however slow this machine is.
		target.Autoscaler.SetStock(lab.NeverDelivers)
		if err := target.OpenNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	s.pods, err = watchPods(ctx, s.lab.Clusters())
	return err
}

func (s *story) submit(ctx context.Context) error {
	s.say("1. The source sees each target as one virtual node. No cluster has a GPU.")
	if err := s.kubectl(ctx, s.lab.Source, "get", "nodes", "-l", v1alpha1.TargetLabel,
		"-o", "custom-columns=NAME:.metadata.name,CPU:.status.allocatable.cpu,"+gpuColumn); err != nil {
		return err
	}
	s.say("2. Create an ordinary Job in the source. Its pod opts in, and asks for one GPU.")
	return s.kubectl(ctx, s.lab.Source, "apply", "-f", example)
}

func (s *story) showWaiting(ctx context.Context) error {
	_, err := s.pods.first(ctx, "the pod to be nominated, with the target's answer", func(e sighting) bool {
		return e.cluster == s.lab.Source && e.pod.Status.NominatedNodeName != "" && isUnschedulable(e.pod)
	})
	if err != nil {
		return err
	}
	candidate, err := s.pods.first(ctx, "an unschedulable candidate", func(e sighting) bool {
		return e.cluster != s.lab.Source && isUnschedulable(e.pod)
	})
	if err != nil {
		return err
	}
	s.chosen = candidate.cluster
	if err := poll(ctx, "the autoscaler of "+s.chosen.Name, func(ctx context.Context) (bool, error) {
		events, err := s.chosen.Clientset.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + lab.TriggeredScaleUp})
		return err == nil && len(events.Items) > 0, err
	}); err != nil {
		return err
	}

	s.say("3. The pod fits nowhere, so Outrigger picks one target to grow. The pod says why it waits.")
	if err := errors.Join(
		s.kubectl(ctx, s.lab.Source, "get", "pods", "-n", namespace,
			"-o", "custom-columns=NAME:.metadata.name,STATUS:.status.phase,NOMINATED:.status.nominatedNodeName"),
		s.kubectl(ctx, s.lab.Source, "get", "pods", "-n", namespace,
			"-o", `jsonpath={..conditions[?(@.type=="PodScheduled")].message}`),
	); err != nil {
		return err
	}
	s.say("4. Only %s has a candidate for it, and that wakes its autoscaler.", s.chosen.Name)
	return errors.Join(
		s.kubectl(ctx, s.chosen, "get", "podchaperons", "-n", namespace),
		s.showEvents(ctx, lab.TriggeredScaleUp),
	)
}

func (s *story) showScaleUp(ctx context.Context) error {
	for _, target := range s.lab.Targets {
		target.Autoscaler.SetStock(lab.InStock)
	}
	// kubectl is not run until then, so that it takes no CPU from what is being timed.
	if _, err := s.running(ctx); err != nil {
		return err
	}
	s.say("5. %s grows its GPU pool from zero.", s.chosen.Name)
	return s.kubectl(ctx, s.chosen, "get", "nodes", "-o", "custom-columns=NAME:.metadata.name,"+gpuColumn)
}

func (s *story) showBinding(ctx context.Context) error {
	bound, err := s.pods.first(ctx, "a target to bind the pod", func(e sighting) bool {
		return e.cluster == s.chosen && e.pod.Spec.NodeName != ""
	})
	if err != nil {
		return err
	}
	running, err := s.running(ctx)
	if err != nil {
		return err
	}
	s.say("6. The target's own kube-scheduler binds the pod. %d ms later it is Running in the source.", running.at.Sub(bound.at).Milliseconds())
	return s.showEvents(ctx, "Scheduled")
}

func (s *story) showCompletion(ctx context.Context) error {
	if err := poll(ctx, "the Job to complete", func(ctx context.Context) (bool, error) {
		job, err := s.lab.Source.Clientset.BatchV1().Jobs(namespace).Get(ctx, jobName, metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobComplete && c.Status == corev1.ConditionTrue
		}), err
	}); err != nil {
		return err
	}
	if err := s.checkOneScaleUp(ctx); err != nil {
		return err
	}
	s.say("7. The Job completes in the source. One node was added in all, and the other targets never had a candidate.")
	return s.kubectl(ctx, s.lab.Source, "get", "jobs", "-n", namespace)
}

func (s *story) checkOneScaleUp(ctx context.Context) error {
	for _, target := range s.lab.Targets {
		nodes, err := target.Clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: lab.PoolLabel + "=" + lab.GPU.Pool})
		if err != nil {
			return err
		}
		want := 0
		if target == s.chosen {
			want = 1
		} else if _, ok := s.pods.find(func(e sighting) bool { return e.cluster == target && len(e.pod.Spec.SchedulingGates) == 0 }); ok {
			return fmt.Errorf("both %s and %s had a candidate", s.chosen.Name, target.Name)
		}
		if len(nodes.Items) != want {
			return fmt.Errorf("%s has %d GPU nodes, and should have %d", target.Name, len(nodes.Items), want)
		}
	}
	return nil
}

func (s *story) running(ctx context.Context) (sighting, error) {
	return s.pods.first(ctx, "the pod to be Running in the source", func(e sighting) bool {
		return e.cluster == s.lab.Source && e.pod.Status.Phase == corev1.PodRunning
	})
}

func (s *story) showEvents(ctx context.Context, reason string) error {
	return s.kubectl(ctx, s.chosen, "get", "events", "-n", namespace, "--field-selector", "reason="+reason,
		"-o", "custom-columns=FROM:.reportingComponent,MESSAGE:.message")
}

func (s *story) say(format string, args ...any) {
	fmt.Fprintf(s.out, "\n"+format+"\n", args...)
}

// kubectl shows a command and its output. The output format is left out, for brevity.
func (s *story) kubectl(ctx context.Context, cluster *lab.Cluster, args ...string) error {
	path, err := lab.Binary("kubectl")
	if err != nil {
		return err
	}
	args = append([]string{"--context", cluster.Name}, args...)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = []string{"KUBECONFIG=" + s.lab.Kubeconfig, "HOME=" + s.lab.Dir}
	if cmd.Dir, err = lab.Root(); err != nil {
		return err
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, output)
	}

	if i := slices.Index(args, "-o"); i >= 0 {
		args = append(args[:i+1], "...")
	}
	fmt.Fprintf(s.out, "\n   $ kubectl %s\n", strings.Join(args, " "))
	for line := range strings.Lines(string(output)) {
		fmt.Fprintf(s.out, "   %s\n", strings.TrimSuffix(line, "\n"))
	}
	return nil
}

func poll(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

func isUnschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}
