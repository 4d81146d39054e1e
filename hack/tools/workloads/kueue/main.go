// Command kueue is Kueue's queues, scheduler and webhooks, with its integrations for Jobs and plain pods. Its own
// main reads a certificate from a fixed directory, and needs libraries that do not compile with ours.
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	configapi "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/cache/queue"
	usage "sigs.k8s.io/kueue/pkg/cache/scheduler"
	"sigs.k8s.io/kueue/pkg/config"
	"sigs.k8s.io/kueue/pkg/constants"
	"sigs.k8s.io/kueue/pkg/controller/core"
	"sigs.k8s.io/kueue/pkg/controller/core/indexer"
	"sigs.k8s.io/kueue/pkg/controller/jobframework"
	_ "sigs.k8s.io/kueue/pkg/controller/jobs/job"
	_ "sigs.k8s.io/kueue/pkg/controller/jobs/pod"
	"sigs.k8s.io/kueue/pkg/scheduler"
	"sigs.k8s.io/kueue/pkg/scheduler/preemption/expectations"
	"sigs.k8s.io/kueue/pkg/webhooks"
)

func main() {
	file := flag.String("config", "", "a Configuration of Kueue's")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler(), *file); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, file string) error {
	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{clientgoscheme.AddToScheme, kueue.AddToScheme, configapi.AddToScheme}).AddToScheme(scheme); err != nil {
		return err
	}
	options, cfg, err := config.Load(scheme, file)
	if err != nil {
		return err
	}
	config.AddWebhookSettingsTo(&options, &cfg)
	options.Metrics.BindAddress = "0"
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		return err
	}

	used, requeuer, preempted := usage.New(mgr.GetClient()), queue.NewRequeuer(), expectations.New()
	queues := queue.NewManager(mgr.GetClient(), used, requeuer, queue.WithPreemptionExpectations(preempted))
	go queues.CleanUpOnContext(ctx)
	go used.CleanUpOnContext(ctx)
	integrations := []jobframework.Option{
		jobframework.WithEnabledFrameworks(cfg.Integrations.Frameworks), jobframework.WithManagerName(constants.KueueName),
		jobframework.WithCache(used), jobframework.WithQueues(queues), jobframework.WithManagedJobsNamespaceSelector(labels.Everything()),
	}
	indexErr := errors.Join(indexer.Setup(ctx, mgr.GetFieldIndexer()), jobframework.SetupIndexes(ctx, mgr.GetFieldIndexer(), integrations...))
	_, coreErr := core.SetupControllers(mgr, queues, used, &cfg, nil, preempted, nil)
	_, webhookErr := webhooks.Setup(mgr, nil)
	admitter := scheduler.New(queues, used, mgr.GetClient(), mgr.GetEventRecorderFor(constants.AdmissionName), scheduler.WithPreemptionExpectations(preempted))
	if err := errors.Join(indexErr, coreErr, webhookErr, jobframework.SetupControllers(ctx, mgr, mgr.GetLogger(), integrations...), mgr.Add(requeuer), mgr.Add(admitter)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
