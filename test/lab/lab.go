// Package lab runs several real Kubernetes control planes on loopback, with kwok for kubelets, and
// Outrigger in them as its Helm chart would install it. Tests call Start; bin/lab offers the same
// to people and scripts. docs/lab.md is the manual.
package lab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"outrigger.dev/outrigger/test/lab/internal/process"
)

// MaxTargets bounds Options.Targets: each cluster takes its pod addresses from one 10.N.0.0/16.
const MaxTargets = 200

// Options configure a lab.
type Options struct {
	// Dir holds the kubeconfig, the logs and all state. It is created if need be.
	Dir string
	// Targets is the number of target clusters, named target-1, target-2 and so on.
	Targets int
	// Autoscaler enables each target's autoscaler from the start.
	Autoscaler bool
	// SourceValues and TargetValues are chart values that override the lab's own.
	SourceValues, TargetValues Values
	// Kubernetes maps a cluster's name to a directory with its kube-apiserver, kube-controller-manager
	// and kube-scheduler, such as KubernetesRelease returns. Other clusters use those in bin/.
	Kubernetes map[string]string
	// NativePodGroups has every cluster serve Kubernetes' own PodGroup API.
	NativePodGroups bool
	// Controllers changes the controller managers' default set, as in "-taint-eviction-controller".
	Controllers []string
	// WebhooksInPods has the API servers call a webhook's pods, not its Service. Only a real
	// node's pods can answer, so it is of use only with SkipProduct.
	WebhooksInPods bool
	// SkipProduct leaves the clusters bare. It implies SkipJoin.
	SkipProduct bool
	// SkipJoin installs Outrigger, but joins no target.
	SkipJoin bool
	// Outrigger is the path of a program to run in place of bin/outrigger.
	Outrigger string
	// Chart is the directory of a chart to install in place of charts/outrigger.
	Chart string
	// Gateways puts a Gateway on each of Outrigger's connections. Seed seeds their faults.
	Gateways bool
	Seed     uint64
	// Logf, if set, is told of progress. It is not called after Stop has returned.
	Logf func(format string, args ...any)

	// supervised says that this process exists only to run the lab, so that Down may end it.
	supervised bool
}

// Lab is a running source cluster and its targets.
type Lab struct {
	Source  *Cluster
	Targets []*Cluster
	// Dir is the absolute form of Options.Dir.
	Dir string
	// Kubeconfig is the path of a file with an admin context for each cluster, named after it.
	Kubeconfig string
	// EtcdURL is where all clusters are stored, each under the prefix /NAME/.
	EtcdURL string
	// EtcdPID is the ID of its process.
	EtcdPID int

	// These are from Options.
	nativePodGroups bool
	controllers     []string
	webhooksInPods  bool

	dir   directory
	logf  func(format string, args ...any)
	ports portPool

	// ctx ends when the lab stops. The goroutines in background run until then.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	unlock     func()

	mu        sync.Mutex
	processes []*process.Process
}

// Start brings a lab up, and returns when it is ready for pods. The context bounds only the
// start: the lab runs until Stop.
func Start(ctx context.Context, opts Options) (*Lab, error) {
	if opts.Targets < 0 || opts.Targets > MaxTargets {
		return nil, fmt.Errorf("a lab has 0 to %d targets, not %d", MaxTargets, opts.Targets)
	}
	// Without a logger, controller-runtime prints a stack trace. One that was set earlier stays.
	ctrllog.SetLogger(klog.Background())

	dir, err := newDirectory(opts.Dir)
	if err != nil {
		return nil, err
	}
	unlock, err := dir.claim(ctx)
	if err != nil {
		return nil, err
	}
	l := &Lab{Dir: string(dir), Kubeconfig: dir.kubeconfig(), dir: dir, logf: opts.Logf, unlock: sync.OnceFunc(unlock)}
	l.nativePodGroups, l.webhooksInPods, l.controllers = opts.NativePodGroups, opts.WebhooksInPods, opts.Controllers
	if l.logf == nil {
		l.logf = func(string, ...any) {}
	}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := l.start(ctx, opts); err != nil {
		l.Stop()
		return nil, err
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context, opts Options) error {
	if opts.supervised {
		if err := l.dir.recordSupervisor(); err != nil {
			return err
		}
	}
	if err := l.defineClusters(opts); err != nil {
		return err
	}
	l.logf("Starting %s", strings.Join(l.clusterNames(), ", "))
	var err error
	if l.EtcdURL, err = l.startEtcd(ctx); err != nil {
		return err
	}

	began := time.Now()
	err = forEach(ctx, l.Clusters(), func(ctx context.Context, c *Cluster) error {
		if err := c.startAPIServer(ctx, l.EtcdURL); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return c.startControllers(ctx) })
		if !opts.SkipProduct {
			group.Go(func() error { return c.Reinstall(ctx, nil) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		l.logf("%s is up (%.0fs)", c.Name, time.Since(began).Seconds())
		return nil
	})
	if err != nil || opts.SkipProduct || opts.SkipJoin {
		return err
	}
	l.logf("Joining the targets to %s", l.Source.Name)
	return forEach(ctx, l.Targets, l.Join)
}

func (l *Lab) defineClusters(opts Options) (err error) {
	if l.Source, err = l.newCluster("source", 0, opts); err != nil {
		return err
	}
	l.Source.release.source, l.Source.release.values = true, opts.SourceValues

	for i := 1; i <= opts.Targets; i++ {
		target, err := l.newCluster(fmt.Sprintf("target-%d", i), i, opts)
		if err != nil {
			return err
		}
		target.release.values = opts.TargetValues
		target.Autoscaler.SetPools(Pool{Shape: GPU, Max: defaultPoolMax})
		target.Autoscaler.SetEnabled(opts.Autoscaler)
		l.Targets = append(l.Targets, target)
	}
	for name, dir := range opts.Kubernetes {
		c, err := l.Cluster(name)
		if err != nil {
			return err
		}
		if c.kubernetesDir, err = filepath.Abs(dir); err != nil {
			return err
		}
	}
	return l.writeAdminKubeconfig()
}

// Stop ends every process of the lab, and leaves its files. It may be called more than once.
func (l *Lab) Stop() {
	l.cancel()
	l.mu.Lock()
	// Clients go before their servers, so that no log ends in a storm of errors.
	for _, p := range slices.Backward(l.processes) {
		p.Kill()
	}
	l.mu.Unlock()
	l.background.Wait()
	l.ports.release()
	l.unlock()
}

// Clusters returns the source, then the targets.
func (l *Lab) Clusters() []*Cluster {
	return append([]*Cluster{l.Source}, l.Targets...)
}

// Cluster finds a cluster by name.
func (l *Lab) Cluster(name string) (*Cluster, error) {
	for _, c := range l.Clusters() {
		if c.Name == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("the lab has no cluster %q; it has %s", name, strings.Join(l.clusterNames(), ", "))
}

// Join makes a cluster a target of the lab's source. See Cluster.Join.
func (l *Lab) Join(ctx context.Context, target *Cluster) error {
	return l.Source.Join(ctx, target)
}

func (l *Lab) clusterNames() []string {
	var names []string
	for _, c := range l.Clusters() {
		names = append(names, c.Name)
	}
	return names
}

// launch starts a process that Stop will end. The binary is a name in bin/, or an absolute path.
func (l *Lab) launch(name, binary string, args, env []string) (*process.Process, error) {
	path, err := l.program(binary)
	if err != nil {
		return nil, err
	}
	p := &process.Process{Spec: process.Spec{
		Name: name, Path: path, Args: args, Env: env, Log: l.dir.log(name), Record: l.dir.record(name),
	}}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, errStopped
	}
	l.processes = append(l.processes, p)
	return p, p.Start()
}

func (l *Lab) program(binary string) (string, error) {
	if filepath.IsAbs(binary) {
		return binary, nil
	}
	return Binary(binary)
}

var errStopped = errors.New("the lab has stopped")

// forEach calls f for all items at once. The first error ends the other calls' context.
func forEach[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, item := range items {
		group.Go(func() error { return f(ctx, item) })
	}
	return group.Wait()
}
