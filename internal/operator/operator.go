// Package operator is what the proxy, the agent and the scheduler share as programs: flags,
// the connection to their own cluster, leader election and probes.
package operator

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"outrigger.dev/outrigger/internal/version"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	startupTimeout       = 30 * time.Second
	defaultRenewDeadline = 10 * time.Second
)

// Flags are the options of every program.
type Flags struct {
	Kubeconfig  string
	Namespace   string
	HealthAddr  string
	MetricsAddr string
	PprofAddr   string
	LeaderElect bool
}

// AddTo registers the flags.
func (f *Flags) AddTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.Kubeconfig, "kubeconfig", "", "Kubeconfig of this cluster. The default is $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount.")
	flags.StringVar(&f.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "outrigger-system"), "Namespace in which the chart is installed.")
	flags.StringVar(&f.HealthAddr, "health-addr", ":8081", "Address of /healthz and /readyz, or 0 for none.")
	flags.StringVar(&f.MetricsAddr, "metrics-addr", ":8080", "Address of /metrics, or 0 for none.")
	flags.StringVar(&f.PprofAddr, "pprof-addr", "0", "Address of /debug/pprof, such as localhost:6060, or 0 for none. It has no authentication.")
	flags.BoolVar(&f.LeaderElect, "leader-elect", true, "Work only while holding the lease, so that several replicas can run.")
}

// Cluster is the cluster in which a program runs.
type Cluster struct {
	Config *rest.Config
	Client kubernetes.Interface
	// ID is the UID of its kube-system namespace.
	ID types.UID
}

// Connect reaches the program's own cluster. The name is also that of its lease.
func (f *Flags) Connect(ctx context.Context, name string, tune func(*rest.Config)) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("no way to reach the cluster (%w): run in a pod, or set --kubeconfig", err)
	}
	config.UserAgent = name + "/" + version.Version
	// Workers bound the concurrency, and the API server's fairness does the rest.
	config.QPS = -1
	// As in Kubernetes' own controllers: it costs more than it saves within a cluster.
	config.DisableCompression = true
	if tune != nil {
		tune(config)
	}
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(protobuf)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	system, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the namespace kube-system, whose UID identifies this cluster: %w", err)
	}
	return &Cluster{Config: config, Client: client, ID: system.UID}, nil
}

// NewManager completes the options, and returns a manager that leads while it
// holds the named lease.
func (f *Flags) NewManager(cluster *Cluster, lease string, options ctrl.Options) (ctrl.Manager, error) {
	options.Scheme = runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{clientgoscheme.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(options.Scheme); err != nil {
		return nil, err
	}
	options.HealthProbeBindAddress, options.PprofBindAddress = f.HealthAddr, f.PprofAddr
	options.Controller.SkipNameValidation = new(true) // One process may make a manager again, with the same controllers.
	options.Metrics = metricsserver.Options{BindAddress: f.MetricsAddr}
	if f.LeaderElect {
		// A container that restarts keeps its pod's name, and so takes its lease back
		// at once. Its predecessor is certainly dead.
		identity := cmp.Or(os.Getenv("POD_NAME"), string(uuid.NewUUID()))
		lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, f.Namespace, lease,
			resourcelock.ResourceLockConfig{Identity: identity}, cluster.Config, ptr.Deref(options.RenewDeadline, defaultRenewDeadline))
		if err != nil {
			return nil, err
		}
		options.LeaderElection, options.LeaderElectionID, options.LeaderElectionResourceLockInterface = true, lease, lock
		options.LeaderElectionReleaseOnCancel = true
	}

	mgr, err := ctrl.NewManager(cluster.Config, options)
	if err != nil {
		return nil, err
	}
	if err := mgr.AddHealthzCheck("alive", healthz.Ping); err != nil {
		return nil, err
	}
	return mgr, mgr.AddReadyzCheck("alive", healthz.Ping)
}
