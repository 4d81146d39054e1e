package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const (
	namespace = "bench"
	// patience only ends a benchmark that is stuck.
	patience = 5 * time.Minute
	// Each target gets these nodes, which hold all pods of any scenario.
	nodesPerTarget = 16
	warmUpPods     = 30
)

var nodeShape = lab.CPU.With(corev1.ResourceCPU, "64").With(corev1.ResourceMemory, "256Gi").With(corev1.ResourcePods, "300")

// rig is a lab that is ready for measures.
type rig struct {
	*lab.Lab
	options
	*report
	// clients speak protobuf, with no rate limit.
	clients map[*lab.Cluster]kubernetes.Interface
	// plain creates pods in the first target, and proxied in the source.
	plain, proxied route
}

// inLab runs a scenario with the chart's default values. It keeps the logs of one that fails.
func inLab(ctx context.Context, o options, s scenario, results *report) error {
	dir, err := os.MkdirTemp("", "outrigger-bench-")
	if err != nil {
		return err
	}
	l, err := lab.Start(ctx, lab.Options{Dir: dir, Targets: s.targets})
	if err == nil {
		r := &rig{Lab: l, options: o, report: results, clients: map[*lab.Cluster]kubernetes.Interface{}}
		r.plain, r.proxied = route{clusters: l.Targets[:1]}, route{clusters: []*lab.Cluster{l.Source}, elected: true}
		if err = r.prepare(ctx); err == nil {
			err = s.run(ctx, r)
		}
		l.Stop()
	}
	switch {
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case err != nil:
		return fmt.Errorf("%s: %w; the logs are in %s", s.name, err, filepath.Join(dir, "logs"))
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func (r *rig) prepare(ctx context.Context) (err error) {
	for _, cluster := range r.Clusters() {
		config := rest.CopyConfig(cluster.Config)
		config.ContentType = runtime.ContentTypeProtobuf
		if r.clients[cluster], err = kubernetes.NewForConfig(config); err != nil {
			return err
		}
		if err := cluster.OpenNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	err = inParallel(ctx, nodesPerTarget*len(r.Targets), func(ctx context.Context, i int) error {
		return r.Targets[i%len(r.Targets)].AddNode(ctx, fmt.Sprint("large-", i), nodeShape)
	})
	if err != nil {
		return err
	}
	if err := r.awaitVirtualNodes(ctx, len(r.Targets)); err != nil {
		return err
	}
	// The first pods pay for connections, and for what API servers set up on first use.
	for _, way := range []route{{clusters: r.Targets}, r.proxied} {
		if _, err := r.oneByOne(ctx, way, warmUpPods); err != nil {
			return err
		}
	}
	return nil
}

// awaitVirtualNodes waits until so many show the large nodes, and have only our taint.
func (r *rig) awaitVirtualNodes(ctx context.Context, count int) error {
	return lab.WaitFor(ctx, "the virtual nodes", func(ctx context.Context) error {
		nodes, err := r.clients[r.Source].CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.VirtualNodeLabel})
		if err != nil {
			return err
		}
		ready := 0
		for _, node := range nodes.Items {
			if len(node.Spec.Taints) == 1 && node.Status.Capacity.Pods().Value() > nodesPerTarget*nodeShape.Resources.Pods().Value() {
				ready++
			}
		}
		return fixture.Want(ready == count, "%d of %d are ready", ready, count)
	})
}

func create(ctx context.Context, cluster *lab.Cluster, objects ...client.Object) error {
	for _, object := range objects {
		if err := cluster.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// creators is enough concurrent requests to keep the machine busy.
const creators = 32

func inParallel(ctx context.Context, count int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(creators)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
