// Package target is all that runs in a target cluster: the agent, and the optional
// second scheduler.
package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"outrigger.dev/outrigger/internal/apiclient"
	"outrigger.dev/outrigger/internal/certs"
	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/internal/sieve"
	"outrigger.dev/outrigger/internal/version"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/chaperon"
	"outrigger.dev/outrigger/target/classes"
	"outrigger.dev/outrigger/target/eviction"
	"outrigger.dev/outrigger/target/grants"
	"outrigger.dev/outrigger/target/offered"
	"outrigger.dev/outrigger/target/summary"
	"outrigger.dev/outrigger/target/sweep"
)

// quotaPoll is how often the agent looks for the CRD of ElasticQuotas, which most clusters never get.
const quotaPoll = 30 * time.Second

// AgentOptions configure the agent.
type AgentOptions struct {
	operator.Flags
	CopyClasses classes.Policy
	// WebhookAddr is where evictions are judged, or "0" for nowhere.
	WebhookAddr string
	// SweepPause lengthens the time between two sweeps, for a simulation of weeks.
	SweepPause time.Duration
}

// RunAgent answers chaperons, publishes the summary, grants sources their
// permissions and sweeps what they leave behind, until ctx ends.
func RunAgent(ctx context.Context, options AgentOptions) error {
	cluster, err := options.Connect(ctx, names.Agent, nil)
	if err != nil {
		return err
	}
	return RunAgentIn(ctx, cluster, options)
}

// RunAgentIn is RunAgent for a cluster that is connected already.
func RunAgentIn(ctx context.Context, cluster *operator.Cluster, options AgentOptions) error {
	server, err := cluster.Client.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("reading the cluster's version: %w", err)
	}
	about := summary.Options{ClusterID: cluster.ID, KubernetesVersion: server.GitVersion, AgentVersion: version.Version}
	if options.LeaderElect {
		about.AgentLease = &v1alpha1.LeaseReference{Namespace: options.Namespace, Name: names.Agent}
	}

	connections, err := rest.HTTPClientFor(cluster.Config)
	if err != nil {
		return err
	}
	chaperons, err := apiclient.New(cluster.Config, connections)
	if err != nil {
		return err
	}
	scale := &summary.Scale{}
	newInformer := func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		switch kind.(type) {
		case *v1alpha1.PodChaperon:
			source = chaperons.Chaperons(corev1.NamespaceAll, "")
		case *corev1.Pod:
			// Most pods of a cluster are other people's.
			source = sieve.New(source, func(pod client.Object) bool { return chaperon.Owned(pod.(*corev1.Pod)) }, scale)
		}
		return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
	}
	limits := summary.CacheLimits()
	maps.Copy(limits, offered.CacheLimits())
	mgr, err := options.NewManager(cluster, names.Agent, ctrl.Options{
		Cache: cache.Options{DefaultTransform: trim, NewInformer: newInformer, ByObject: limits},
	})
	if err != nil {
		return err
	}
	gate := &grants.Gate{ClusterID: cluster.ID, Namespace: options.Namespace}
	keeper, err := classes.Setup(mgr, options.CopyClasses)
	if err != nil {
		return err
	}
	anyKind, err := dynamic.NewForConfigAndClient(cluster.Config, connections)
	if err != nil {
		return err
	}
	apis := optional.Cluster{Discovery: cluster.Client.Discovery(), Dynamic: anyKind, Poll: quotaPoll}
	devices := summary.NewDevices(apis)
	quotas := optional.NewCache(apis, optional.CRD[elasticquota.ElasticQuota]{
		Resource: elasticquota.Resource, Parse: elasticquota.Read, IfMissing: "it is needed only where a scheduler enforces elastic quotas",
	})
	setPublishing, err := summary.Setup(mgr, scale, quotas, devices, about)
	if err := errors.Join(err, mgr.Add(quotas), mgr.Add(devices), chaperon.Setup(mgr, chaperons, gate, keeper, quotas), grants.Setup(mgr, gate), sweep.Setup(mgr, options.SweepPause, setPublishing)); err != nil {
		return err
	}
	if err := errors.Join(offered.Setup(mgr), eviction.SetupLabels(mgr, cluster.ID), addWebhook(mgr, cluster, options)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// addWebhook has every replica judge evictions.
func addWebhook(mgr ctrl.Manager, cluster *operator.Cluster, options AgentOptions) error {
	if options.WebhookAddr == "0" {
		return nil
	}
	live, err := client.NewWithWatch(cluster.Config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	server, err := certs.AddServer(mgr, options.WebhookAddr, certs.Options{Namespace: options.Namespace, Webhook: names.AgentWebhook})
	if err == nil {
		server.Register("/evict", &admission.Webhook{Handler: &eviction.Gate{Client: live, ClusterID: cluster.ID}})
	}
	return err
}

// trim keeps the cache small.
func trim(obj any) (any, error) {
	if node, ok := obj.(*corev1.Node); ok {
		return summary.TrimNode(node), nil
	}
	return cache.TransformStripManagedFields()(obj)
}
