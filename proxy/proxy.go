// Package proxy is all that runs in a source cluster.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/transport"
	ctrl "sigs.k8s.io/controller-runtime"

	"outrigger.dev/outrigger/internal/certs"
	"outrigger.dev/outrigger/internal/injection"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/proxy/admission/webhook"
	"outrigger.dev/outrigger/proxy/scheduler"
	"outrigger.dev/outrigger/proxy/virtualnode/kubeletapi"
)

// Options configure the proxy.
type Options struct {
	operator.Flags
	// Config is the path of a KubeSchedulerConfiguration, or "" for the default.
	Config      string
	ClusterName string
	WebhookAddr string
	// CredentialPlugins is the path of a file of them, or "".
	CredentialPlugins string
	// Injections is the path of a file of more of them, or "".
	Injections string
	// Accelerators is the path of a file of more models of GPU, or "".
	Accelerators string
	// PlaceholderImage is that of the pods which hold room for those that are to move, or "" for the default.
	PlaceholderImage string
	// ProviderID is that of virtual nodes, or "" for one like those of the real nodes.
	ProviderID string
	Kubelet    kubeletapi.Options
	// APIServerURL is this cluster's as delegates reach it, or "", and TokenLifetime
	// how long their tokens for it last.
	APIServerURL  string
	TokenLifetime time.Duration
	// SilenceTimeout is how long a target may fail before its node is tainted.
	SilenceTimeout time.Duration
	// DrainTimeout is how long a deleted Target waits for its pods to end.
	DrainTimeout time.Duration
	// WrapTargets, unless it is nil, wraps each connection to a target.
	WrapTargets transport.WrapperFunc
}

func (o *Options) validate() error {
	_, endpointErr := o.Kubelet.Endpoint()
	_, urlErr := o.sourceAPI()
	switch {
	case o.SilenceTimeout <= 0 || o.DrainTimeout <= 0:
		return errors.New("--silence-timeout and --drain-timeout must be positive, such as 40s")
	case o.TokenLifetime < 10*time.Minute:
		return errors.New("--token-lifetime must be at least 10m, the shortest that Kubernetes issues")
	case len(o.ClusterName) > validation.DNS1123SubdomainMaxLength:
		return fmt.Errorf("--cluster-name has over %d characters: shorten it", validation.DNS1123SubdomainMaxLength)
	default:
		return errors.Join(endpointErr, urlErr)
	}
}

func (o *Options) sourceAPI() (*url.URL, error) {
	if o.APIServerURL == "" {
		return nil, nil
	}
	server, err := kubeconfig.ParseServer(o.APIServerURL)
	if err != nil || strings.Trim(server.Path, "/") != "" {
		return nil, errors.New("--api-server-url must have the form https://HOST[:PORT]")
	}
	return server, nil
}

// Run serves the webhook and, while it leads, places pods, until ctx ends.
func Run(ctx context.Context, options Options) error {
	if err := options.validate(); err != nil {
		return err
	}
	cfg, err := scheduler.LoadConfig(options.Config)
	if err != nil {
		return err
	}
	injections, err := injection.Load(options.Injections)
	if err != nil {
		return err
	}
	cluster, err := schedulerconfig.Connect(ctx, options.Flags, cfg, names.Proxy)
	if err != nil {
		return err
	}
	// What every replica serves has a manager of its own, which the loss of the lease does not end.
	always := options.Flags
	always.LeaderElect = false
	serving, err := always.NewManager(cluster, names.Proxy, ctrl.Options{})
	if err != nil {
		return err
	}
	server, err := certs.AddServer(serving, options.WebhookAddr, certs.Options{Namespace: options.Namespace, Webhook: names.ProxyWebhook})
	if err != nil {
		return err
	}
	webhook.Register(server, webhook.Options{Profiles: schedulerconfig.ProfileNames(cfg), Injections: injections, Client: cluster.Client.CoreV1()})
	group, ctx := errgroup.WithContext(ctx)
	candidate := &candidacy{cluster: cluster, options: options, config: cfg}
	// Now, so that a replica with a bad configuration is never ready.
	first, err := candidate.prepare(ctx)
	if err != nil {
		return err
	}
	group.Go(func() error { return serving.Start(ctx) })
	group.Go(func() error { return candidate.run(ctx, first) })
	return group.Wait()
}

// Lead is Run without the webhooks, for a cluster that is connected already.
func Lead(ctx context.Context, cluster *operator.Cluster, options Options) error {
	cfg, err := scheduler.LoadConfig(options.Config)
	if err != nil {
		return err
	}
	candidate := &candidacy{cluster: cluster, options: options, config: cfg}
	first, err := candidate.prepare(ctx)
	if err != nil {
		return err
	}
	return candidate.run(ctx, first)
}
