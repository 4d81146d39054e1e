package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// measureNamespaces compares a target that has many namespaces open, and each in use, with one that has a single one.
func measureNamespaces(ctx context.Context, r *rig) error {
	few, err := r.sampleRuns(ctx, "namespaces-few")
	if err != nil {
		return err
	}
	before, err := r.memory(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := inParallel(ctx, r.namespaces, func(ctx context.Context, i int) error { return r.useNamespace(ctx, fmt.Sprint("team-", i)) }); err != nil {
		return err
	}
	took := time.Since(began)
	if err := r.awaitQuiet(ctx); err != nil {
		return err
	}
	after, err := r.memory(ctx)
	if err != nil {
		return err
	}
	idle, err := r.cpuDuring(func() error { return sleep(ctx, r.idle) })
	if err != nil {
		return err
	}
	many, err := r.sampleRuns(ctx, "namespaces-many")
	if err != nil {
		return err
	}

	r.note(fmt.Sprintf("To open %d namespaces and run a pod with a Secret in each, s", r.namespaces), series{took.Seconds()})
	r.check("Latency with them ÷ that with one", many.medians().over(few.medians()), atMost(1.5))
	r.note("The proxy's live memory for each, MB", series{(after.live - before.live) / float64(r.namespaces)})
	r.note("Our processes while those idle, % of a core", series{100 * idle.ours().Seconds() / idle.over.Seconds()})
	return nil
}

// useNamespace opens a namespace, and returns when a pod runs there with a copy.
func (r *rig) useNamespace(ctx context.Context, name string) error {
	for _, cluster := range r.Clusters() {
		if err := cluster.OpenNamespace(ctx, name); err != nil {
			return err
		}
	}
	pod := newPod(100, 128)
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: name, Name: "pod", Annotations: map[string]string{v1alpha1.ElectAnnotation: ""}}
	pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "login"}}
	if err := create(ctx, r.Source, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "login"}}, pod); err != nil {
		return err
	}
	return lab.WaitFor(ctx, "the pod in "+name, func(ctx context.Context) error {
		err := r.Source.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		return cmp.Or(err, fixture.Want(fixture.Ready(pod), "it says: %s", fixture.Message(pod)))
	})
}
