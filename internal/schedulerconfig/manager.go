package schedulerconfig

import (
	"cmp"
	"context"

	"k8s.io/client-go/rest"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	ctrl "sigs.k8s.io/controller-runtime"

	"outrigger.dev/outrigger/internal/operator"
)

// Connect reaches the program's own cluster as the flags say, and the configuration where they are silent.
func Connect(ctx context.Context, flags operator.Flags, cfg *config.KubeSchedulerConfiguration, name string) (*operator.Cluster, error) {
	connection := cfg.ClientConnection
	flags.Kubeconfig = cmp.Or(flags.Kubeconfig, connection.Kubeconfig)
	return flags.Connect(ctx, name, func(config *rest.Config) {
		// Upstream's default would allow about ten pods a second, so it counts as no limit.
		const defaultQPS, defaultBurst = 50, 100
		if connection.QPS != defaultQPS || connection.Burst != defaultBurst {
			config.QPS, config.Burst = connection.QPS, int(connection.Burst)
		}
	})
}

// NewManager elects a leader, unless the flags or the configuration say not to.
func NewManager(cluster *operator.Cluster, flags operator.Flags, cfg *config.KubeSchedulerConfiguration, lease string, options ctrl.Options) (ctrl.Manager, error) {
	election := &cfg.LeaderElection
	flags.LeaderElect = flags.LeaderElect && election.LeaderElect
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = &election.LeaseDuration.Duration, &election.RenewDeadline.Duration, &election.RetryPeriod.Duration
	return flags.NewManager(cluster, lease, options)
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
