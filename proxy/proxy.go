// Package proxy is all that runs in a source cluster.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	componentconfig "k8s.io/component-base/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/proxy/bystander"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/podcache"
	"outrigger.dev/outrigger/proxy/scheduler"
	"outrigger.dev/outrigger/proxy/targets"
	"outrigger.dev/outrigger/proxy/virtualnode"
	"outrigger.dev/outrigger/proxy/webhook"
	"outrigger.dev/outrigger/proxy/webhook/certs"
)

const (
	proxyName = "outrigger-proxy"
	// connectGrace is how long a new leader waits to hear from every target before
	// it places pods, lest the first to answer be asked to grow.
	connectGrace = time.Second
)

// Options configure the proxy.
type Options struct {
	operator.Flags
	// Config is the path of a KubeSchedulerConfiguration, or "" for the default.
	Config      string
	ClusterName string
	WebhookAddr string
	// SilenceTimeout is how long a target may fail before its node is tainted.
	SilenceTimeout time.Duration
	// DrainTimeout is how long a deleted Target waits for its pods to end.
	DrainTimeout time.Duration
}

// Run serves the webhook and, while it leads, places pods, until ctx ends.
func Run(ctx context.Context, options Options) error {
	if options.SilenceTimeout <= 0 || options.DrainTimeout <= 0 {
		return errors.New("--silence-timeout and --drain-timeout must be positive, such as 40s")
	}
	if len(options.ClusterName) > validation.DNS1123SubdomainMaxLength {
		return fmt.Errorf("--cluster-name has over %d characters: shorten it", validation.DNS1123SubdomainMaxLength)
	}
	cfg, err := scheduler.LoadConfig(options.Config)
	if err != nil {
		return err
	}
	options.Kubeconfig = cmp.Or(options.Kubeconfig, cfg.ClientConnection.Kubeconfig)
	options.LeaderElect = options.LeaderElect && cfg.LeaderElection.LeaderElect
	cluster, err := options.Connect(ctx, proxyName, limitRate(cfg.ClientConnection))
	if err != nil {
		return err
	}
	mgr, err := options.NewManager(cluster, proxyName, ctrl.Options{
		LeaseDuration: &cfg.LeaderElection.LeaseDuration.Duration,
		RenewDeadline: &cfg.LeaderElection.RenewDeadline.Duration,
		RetryPeriod:   &cfg.LeaderElection.RetryPeriod.Duration,
		Cache:         cache.Options{DefaultTransform: trim},
	})
	if err != nil {
		return err
	}
	if err := addWebhook(mgr, options, scheduler.ProfileNames(cfg)); err != nil {
		return err
	}
	if err := addLeader(ctx, mgr, cluster, options, cfg); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// limitRate applies a rate limit that the configuration states. Upstream's
// default would allow about ten pods a second, so it counts as none.
func limitRate(connection componentconfig.ClientConnectionConfiguration) func(*rest.Config) {
	const defaultQPS, defaultBurst = 50, 100
	return func(config *rest.Config) {
		if connection.QPS != defaultQPS || connection.Burst != defaultBurst {
			config.QPS, config.Burst = connection.QPS, int(connection.Burst)
		}
	}
}

// trim drops the annotations of Secrets, in which kubectl leaves a copy of the data.
func trim(obj any) (any, error) {
	if secret, ok := obj.(*metav1.PartialObjectMetadata); ok {
		secret.Annotations, secret.Labels = nil, nil
	}
	return cache.TransformStripManagedFields()(obj)
}

func addWebhook(mgr ctrl.Manager, options Options, profiles []string) error {
	host, portText, err := net.SplitHostPort(options.WebhookAddr)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil || port <= 0 {
		return fmt.Errorf("--webhook-addr %q must have the form [HOST]:PORT", options.WebhookAddr)
	}
	keeper, err := certs.Setup(mgr, certs.Options{Namespace: options.Namespace})
	if err != nil {
		return err
	}
	server := ctrlwebhook.NewServer(ctrlwebhook.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){
		func(config *tls.Config) { config.GetCertificate = keeper.GetCertificate },
	}})
	server.Register(webhook.Path, webhook.New(profiles))
	return errors.Join(mgr.Add(server), mgr.AddReadyzCheck("certificate", keeper.Ready))
}

// addLeader adds all that runs on the leader only.
func addLeader(ctx context.Context, mgr ctrl.Manager, cluster *operator.Cluster, options Options, cfg *config.KubeSchedulerConfiguration) error {
	pods := podcache.New(cluster.Client, scheduler.ProfileNames(cfg))
	nodes := pods.Informers.Core().V1().Nodes()
	members := fleet.New(cluster.ID)
	dispatcher, err := dispatch.New(dispatch.Options{
		Client:       cluster.Client,
		Informers:    pods.Informers,
		Pods:         pods.Proxies,
		Recorder:     mgr.GetEventRecorder(proxyName),
		Fleet:        members,
		Declared:     targets.Declared(ctx, mgr.GetCache()),
		ClusterName:  cmp.Or(options.ClusterName, string(cluster.ID)),
		DrainTimeout: options.DrainTimeout,
	})
	if err != nil {
		return err
	}
	placer, err := scheduler.New(ctx, scheduler.Options{Config: cfg, Client: cluster.Client, Informers: pods.Informers, Fleet: members, Dispatcher: dispatcher})
	if err != nil {
		return err
	}
	bystanders, err := bystander.New(cluster.Client, pods)
	if err != nil {
		return err
	}
	synced := make(chan struct{})
	err = targets.Setup(ctx, mgr, targets.Options{
		Fleet:          members,
		Dispatcher:     dispatcher,
		Nodes:          virtualnode.New(ctx, cluster.Client, nodes.Lister()),
		NodeInformer:   nodes.Informer(),
		Synced:         synced,
		SilenceTimeout: options.SilenceTimeout,
	})
	if err != nil {
		return err
	}

	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		pods.Informers.Start(ctx.Done())
		for _, complete := range pods.Informers.WaitForCacheSync(ctx.Done()) {
			if !complete {
				return nil // Shutting down.
			}
		}
		close(synced)
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return dispatcher.Start(ctx) })
		group.Go(func() error { return bystanders.Start(ctx) })
		group.Go(func() error {
			// Running out of time is as good as hearing from all.
			_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, connectGrace, true, func(ctx context.Context) (bool, error) {
				return targets.AllTried(ctx, mgr.GetCache(), members), nil
			})
			return placer.Start(ctx)
		})
		return group.Wait()
	}))
}
