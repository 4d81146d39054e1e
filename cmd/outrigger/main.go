// Command outrigger runs Outrigger's side of a source or a target cluster.
package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	vklog "github.com/virtual-kubelet/virtual-kubelet/log"
	"github.com/virtual-kubelet/virtual-kubelet/log/klogv2"
	"k8s.io/component-base/featuregate"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/tracing"
	"outrigger.dev/outrigger/internal/version"
	"outrigger.dev/outrigger/proxy"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/target"
)

func main() {
	flushTraces := func() {}
	err := newRoot(&flushTraces).ExecuteContext(ctrl.SetupSignalHandler())
	flushTraces()
	klog.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newRoot(flushTraces *func()) *cobra.Command {
	logging := logsapi.NewLoggingConfiguration()
	root := &cobra.Command{
		Use:           "outrigger",
		Short:         "Run pods in other Kubernetes clusters",
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			operator.PaceCollector(headroomOf(command.Name()))
			gates := featuregate.NewFeatureGate()
			if err := logsapi.AddFeatureGates(gates); err != nil {
				return err
			}
			if err := logsapi.ValidateAndApply(logging, gates); err != nil {
				return err
			}
			ctrl.SetLogger(klog.Background())
			vklog.L = klogv2.New(nil)
			flush, err := tracing.Setup(command.Context(), "outrigger-"+command.Name())
			if err == nil {
				*flushTraces = flush
			}
			return err
		},
	}
	// Every flag is a promise, so only these two of the logging flags are offered.
	root.PersistentFlags().Uint32VarP((*uint32)(&logging.Verbosity), "v", "v", 0, "Log verbosity.")
	root.PersistentFlags().StringVar(&logging.Format, "logging-format", logging.Format, "Log format: text or json.")
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(newProxy(), newAgent(), newScheduler())
	return root
}

// headroomOf gives the agent less, as it runs in every target and makes less garbage. The second
// scheduler makes some for every node that it scores.
func headroomOf(program string) uint64 {
	switch program {
	case "agent":
		return 12 << 20
	case "scheduler":
		return 128 << 20
	default:
		return 48 << 20
	}
}

func newProxy() *cobra.Command {
	var options proxy.Options
	command := &cobra.Command{
		Use:   "proxy",
		Short: "Run in a source cluster: the webhook, the scheduler and the virtual nodes",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return proxy.Run(command.Context(), options) },
	}
	flags := command.Flags()
	options.AddTo(flags)
	flags.StringVar(&options.Config, "config", "", "KubeSchedulerConfiguration file, YAML or JSON. The default has one profile, outrigger-proxy.")
	flags.StringVar(&options.ClusterName, "cluster-name", "", "Name of this cluster, as targets show it. The default is the UID of its kube-system namespace.")
	flags.StringVar(&options.WebhookAddr, "webhook-addr", ":9443", "Address of the admission webhook.")
	flags.StringVar(&options.Kubelet.Addr, "kubelet-addr", ":10250", "Address of the kubelet API, for logs, exec and metrics, or 0 for none.")
	flags.StringVar(&options.Kubelet.IP, "node-ip", os.Getenv("POD_IP"), "IP address at which the API server reaches the kubelet API. Without one, it is not served.")
	flags.StringVar(&options.Kubelet.SignerName, "kubelet-signer-name", "", "Signer of the kubelet API's certificate. The default is a self-signed one.")
	flags.StringVar(&options.Kubelet.ClientCAFile, "kubelet-client-ca-file", "", "Authority of the certificates of the kubelet API's callers. The default is the cluster's client CA.")
	flags.StringVar(&options.APIServerURL, "api-server-url", "", "This cluster's API server as pods in targets reach it. It lets pods ask for access to it.")
	flags.StringVar(&options.CredentialPlugins, "credential-plugins", "", "File of the exec plugins that ClusterTargets may use, YAML or JSON.")
	flags.StringVar(&options.Injections, "injections", "", "File of what this cluster's admission adds to pods, beyond what is known, YAML or JSON.")
	flags.StringVar(&options.Accelerators, "accelerators", "", "File of models of GPU and the labels of their nodes, beyond those that are known, YAML or JSON.")
	flags.StringVar(&options.PlaceholderImage, "placeholder-image", placeholder.DefaultImage, "Image of the pods that hold room for those that are to move.")
	flags.StringVar(&options.ProviderID, "provider-id", "", "Provider ID of virtual nodes, in which {node} is the node's name, or \"none\". The default has the form of the real nodes'.")
	flags.DurationVar(&options.TokenLifetime, "token-lifetime", time.Hour, "How long the tokens of such pods last. They are renewed after a third of that.")
	flags.DurationVar(&options.SilenceTimeout, "silence-timeout", 40*time.Second, "How long a target may be out of reach before its virtual node is tainted.")
	flags.DurationVar(&options.DrainTimeout, "drain-timeout", 10*time.Minute, "How long a deleted target waits for its pods to end. Disruption budgets count for the first half.")
	return command
}

func newAgent() *cobra.Command {
	const maxPriorityFlag = "copy-priority-classes-up-to"
	var options target.AgentOptions
	var maxPriority int32
	command := &cobra.Command{
		Use:   "agent",
		Short: "Run in a target cluster: answer chaperons and publish the summary",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed(maxPriorityFlag) {
				options.CopyClasses.MaxPriority = &maxPriority
			}
			return target.RunAgent(command.Context(), options)
		},
	}
	options.AddTo(command.Flags())
	command.Flags().StringVar(&options.WebhookAddr, "webhook-addr", ":9443", "Address of the admission webhook for evictions, or 0 for none.")
	command.Flags().Int32Var(&maxPriority, maxPriorityFlag, 0, "Copy a pod's PriorityClass if it is missing, and has at most this value. Without the flag, none is copied.")
	command.Flags().BoolVar(&options.CopyClasses.RuntimeClasses, "copy-runtime-classes", false, "Copy a pod's RuntimeClass if it is missing.")
	return command
}

func newScheduler() *cobra.Command {
	var flags operator.Flags
	var config string
	command := &cobra.Command{
		Use:   "scheduler",
		Short: "Run in a target cluster, if wanted: a second scheduler, for gangs and extenders",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return target.RunScheduler(command.Context(), flags, config)
		},
	}
	flags.AddTo(command.Flags())
	command.Flags().StringVar(&config, "config", "", "KubeSchedulerConfiguration file, YAML or JSON. The default has one profile, outrigger-scheduler, with Coscheduling.")
	return command
}
