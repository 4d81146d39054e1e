package schedulerconfig

import (
	"cmp"
	"context"

	"k8s.io/client-go/rest"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"outrigger.dev/outrigger/internal/operator"
)

// NewManager connects and elects a leader as the flags say, and the configuration
// where they are silent. The name is also that of the lease.
func NewManager(ctx context.Context, flags operator.Flags, cfg *config.KubeSchedulerConfiguration, name string, caching cache.Options) (*operator.Cluster, ctrl.Manager, error) {
	connection, election := cfg.ClientConnection, &cfg.LeaderElection
	flags.Kubeconfig = cmp.Or(flags.Kubeconfig, connection.Kubeconfig)
	flags.LeaderElect = flags.LeaderElect && election.LeaderElect
	cluster, err := flags.Connect(ctx, name, func(config *rest.Config) {
		// Upstream's default would allow about ten pods a second, so it counts as no limit.
		const defaultQPS, defaultBurst = 50, 100
		if connection.QPS != defaultQPS || connection.Burst != defaultBurst {
			config.QPS, config.Burst = connection.QPS, int(connection.Burst)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	mgr, err := flags.NewManager(cluster, name, ctrl.Options{
		LeaseDuration: &election.LeaseDuration.Duration,
		RenewDeadline: &election.RenewDeadline.Duration,
		RetryPeriod:   &election.RetryPeriod.Duration,
		Cache:         caching,
	})
	return cluster, mgr, err
}

// Options passes a configuration on to upstream's scheduler.
func Options(cfg *config.KubeSchedulerConfiguration) []upstream.Option {
	return []upstream.Option{
		upstream.WithComponentConfigVersion(cfg.APIVersion),
		upstream.WithProfiles(cfg.Profiles...),
		upstream.WithPercentageOfNodesToScore(cfg.PercentageOfNodesToScore),
		upstream.WithPodInitialBackoffSeconds(cfg.PodInitialBackoffSeconds),
		upstream.WithPodMaxBackoffSeconds(cfg.PodMaxBackoffSeconds),
		upstream.WithParallelism(cfg.Parallelism),
		upstream.WithExtenders(cfg.Extenders...),
	}
}
