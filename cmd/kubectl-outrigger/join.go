package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"outrigger.dev/outrigger/internal/join"
)

func newJoinCommand() *cobra.Command {
	var opts join.Options
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	cmd := &cobra.Command{
		Use:   "join TARGET-CONTEXT",
		Short: "Make a cluster a target of the current one",
		Long: `Make a cluster a target of a source cluster, and wait until it is Ready.

The target gets a ServiceAccount and a ClusterSource for the source. The source
gets a kubeconfig Secret and a ClusterTarget. The chart must be installed in
both. It is safe to run again.`,
		Example: `  # Let the current cluster run pods in the cluster of context gpu-east
  kubectl outrigger join gpu-east

  # The source's pods reach the target at another address than you do
  kubectl outrigger join kind-gpu --context kind-hub --server https://gpu-control-plane:6443`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if (len(args) == 1) == (opts.TargetContext != "") {
				return errors.New("name the target's context once: kubectl outrigger join TARGET-CONTEXT")
			}
			if len(args) == 1 {
				opts.TargetContext = args[0]
			}
			if opts.TargetContext == "" {
				return errors.New("the target's context is empty")
			}
			if opts.Timeout <= 0 {
				return errors.New("--timeout must be positive, such as 1m")
			}
			if opts.Source, err = loadContext(rules, opts.SourceContext); err != nil {
				return fmt.Errorf("load the source's context: %w", err)
			}
			if opts.Target, err = loadContext(rules, opts.TargetContext); err != nil {
				return fmt.Errorf("load the target's context: %w", err)
			}
			opts.Name = cmp.Or(opts.Name, join.DefaultName(opts.TargetContext))
			opts.Progress = cmd.OutOrStdout()
			return join.Run(cmd.Context(), opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "the kubeconfig file that has both contexts (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&opts.SourceContext, "context", "", "the source's context (default: the current context)")
	flags.StringVar(&opts.SourceContext, "source-context", "", "the same as --context")
	flags.StringVar(&opts.TargetContext, "target-context", "", "the same as the argument")
	flags.StringVar(&opts.Name, "name", "", "the name of the ClusterTarget (default: derived from the target's context)")
	flags.StringVar(&opts.Server, "server", "", "the target's URL as the source's pods reach it (default: as in the last join, or the one in its context)")
	flags.StringVar(&opts.TLSServerName, "tls-server-name", "", "the name that the source expects in the target's certificate (default: worked out from the certificate)")
	flags.DurationVar(&opts.Timeout, "timeout", join.DefaultTimeout, "how long to wait for the target to be Ready")
	cmd.MarkFlagsMutuallyExclusive("context", "source-context")
	return cmd
}

func loadContext(rules *clientcmd.ClientConfigLoadingRules, name string) (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: name}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no context is set: pass --kubeconfig or --context")
	}
	return config, err
}
