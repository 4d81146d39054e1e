package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/test/lab"
)

// measureStrangers shows what the agent's memory owes to pods that are not ours, and to their events.
func measureStrangers(ctx context.Context, r *rig) error {
	const podsPerNode = 100
	target := r.Targets[0]
	// The pods are only objects, on nodes that do not exist.
	if err := errors.Join(target.Kill(lab.ControllerManager), target.Kill(lab.Scheduler), target.Kill(lab.Kwok)); err != nil {
		return err
	}
	empty, err := r.memoryOf(ctx, target, lab.Agent)
	if err != nil {
		return err
	}
	core := r.clients[target].CoreV1()
	err = inParallel(ctx, r.strangers, func(ctx context.Context, i int) error {
		pod := newPod(int64(1+i%997), int64(1+i%1009))
		pod.GenerateName, pod.Spec.NodeName = "some-deployment-5d78c9869d-", fmt.Sprint("cloud-", i/podsPerNode)
		pod, err := core.Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		_, err = core.Events(namespace).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: pod.Name},
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: pod.Name, UID: pod.UID},
			Source:         corev1.EventSource{Component: "kubelet"}, Type: corev1.EventTypeNormal, Reason: "Started", Message: "Started container main",
		}, metav1.CreateOptions{})
		return err
	})
	if err := cmp.Or(err, r.awaitIdle(ctx)); err != nil {
		return err
	}
	full, err := r.memoryOf(ctx, target, lab.Agent)
	if err != nil {
		return err
	}
	r.note("The agent's peak resident memory with no other pods, MB", series{empty.peak})
	r.check(fmt.Sprintf("That with %d, and an event for each", r.strangers), series{full.peak}, atMost(100))
	r.note("Its live memory for each, KB", series{1000 * (full.live - empty.live) / float64(r.strangers)})

	if err := cmp.Or(r.killAndStart(ctx, lab.Agent), r.awaitIdle(ctx)); err != nil {
		return err
	}
	restarted, err := r.memoryOf(ctx, target, lab.Agent)
	if err == nil {
		r.check("Its peak resident memory after a restart, MB", series{restarted.peak}, atMost(100))
	}
	return err
}
