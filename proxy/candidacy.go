package proxy

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/proxy/metrics"
)

// leaseLost is the error with which a manager stops leading. It has no type.
const leaseLost = "leader election lost"

// candidacy competes for the lease as long as the process lives. Each term starts from nothing,
// as a new process would.
type candidacy struct {
	cluster *operator.Cluster
	options Options
	config  *config.KubeSchedulerConfiguration
}

// term waits for the lease, and leads until that is lost.
type term func() error

func (c *candidacy) prepare(ctx context.Context) (term, error) {
	flags := c.options.Flags
	flags.HealthAddr, flags.MetricsAddr, flags.PprofAddr = "0", "0", "0"
	mgr, err := schedulerconfig.NewManager(c.cluster, flags, c.config, names.Proxy, ctrl.Options{
		Cache: cache.Options{DefaultTransform: trim},
	})
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancel(ctx)
	if err := addLeader(ctx, mgr, c.cluster, c.options, c.config); err != nil {
		end()
		return nil, err
	}
	return func() error {
		defer metrics.StepDown()
		defer end()
		return mgr.Start(ctx)
	}, nil
}

// run returns when ctx ends, or a term fails for another cause than the loss of the lease.
func (c *candidacy) run(ctx context.Context, next term) error {
	for {
		if err := next(); err == nil || err.Error() != leaseLost {
			return err
		}
		klog.FromContext(ctx).Info("Lost the lease; standing by")
		// The API server may be why the lease was lost, and to exit would take the webhook away.
		err := wait.PollUntilContextCancel(ctx, time.Second, false, func(context.Context) (bool, error) {
			var err error
			if next, err = c.prepare(ctx); err != nil {
				klog.FromContext(ctx).Error(err, "Cannot stand by; will try again")
			}
			return err == nil, nil
		})
		if err != nil {
			return nil //nolint:nilerr // Shutting down.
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
