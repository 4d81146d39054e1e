package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/plugin/cli"
)

// globals are the flags that kubectl's own commands have too.
type globals struct {
	rules *clientcmd.ClientConfigLoadingRules
	// overrides are for the source. They leave out the next three.
	overrides                          clientcmd.ConfigOverrides
	context, namespace, requestTimeout string
	format                             string
}

func newGlobals(root *cobra.Command) *globals {
	g := &globals{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	flags := root.PersistentFlags()
	flags.StringVar(&g.rules.ExplicitPath, "kubeconfig", "", "the kubeconfig file (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&g.context, "context", "", "the source's context (default: the current context)")
	flags.StringVarP(&g.namespace, "namespace", "n", "", "the namespace (default: that of the context)")
	flags.StringVar(&g.requestTimeout, "request-timeout", "30s", "how long to wait for each request, or 0 for no limit")
	usual := clientcmd.RecommendedConfigOverrideFlags("")
	usual.CurrentContext, usual.Timeout, usual.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	usual.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&g.overrides, flags, usual)
	logging := flag.NewFlagSet("", flag.ContinueOnError)
	klog.InitFlags(logging)
	flags.AddGoFlag(logging.Lookup("v"))
	// These fail only for a flag that does not exist.
	_ = root.RegisterFlagCompletionFunc("context", g.completeContexts)
	_ = root.RegisterFlagCompletionFunc("namespace", g.completing((*cli.Cluster).NamespaceNames))
	return g
}

// addOutput gives a command -o, with the formats that it has.
func (g *globals) addOutput(cmd *cobra.Command, formats ...string) *cobra.Command {
	cmd.Flags().StringVarP(&g.format, "output", "o", "", "the output format: "+strings.Join(formats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if g.format != "" && !slices.Contains(formats, g.format) {
			return fmt.Errorf("there is no output format %q: use one of %s", g.format, strings.Join(formats, ", "))
		}
		return nil
	}
	return cmd
}

// clusterWide keeps a user from thinking that -n confines a command.
func (g *globals) clusterWide(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error {
		if g.namespace != "" {
			return fmt.Errorf("%s acts on every namespace: remove --namespace", cmd.Name())
		}
		return nil
	}
	return cmd
}

func (g *globals) terminal(cmd *cobra.Command) *cli.Terminal {
	return &cli.Terminal{Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr(), Format: g.format}
}

func (g *globals) loader(context string, overrides clientcmd.ConfigOverrides) clientcmd.ClientConfig {
	overrides.CurrentContext, overrides.Context.Namespace = context, g.namespace
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(g.rules, &overrides)
}

func (g *globals) loadSource(context string) (*rest.Config, error) {
	return g.load(g.loader(context, g.overrides))
}

// loadTarget leaves out the flags that give an address or a credential, or the source's token would be sent to
// another cluster. It keeps --as, so that no command does more than the user whom that names may.
func (g *globals) loadTarget(context string) (*rest.Config, error) {
	user := g.overrides.AuthInfo
	return g.load(g.loader(context, clientcmd.ConfigOverrides{AuthInfo: clientcmdapi.AuthInfo{
		Impersonate: user.Impersonate, ImpersonateUID: user.ImpersonateUID, ImpersonateGroups: user.ImpersonateGroups,
	}}))
}

func (g *globals) load(loader clientcmd.ClientConfig) (*rest.Config, error) {
	timeout, err := clientcmd.ParseTimeout(g.requestTimeout)
	if err != nil || timeout < 0 {
		return nil, fmt.Errorf("--request-timeout is %q: use a time such as 30s, or 0 for no limit", g.requestTimeout)
	}
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no context is set: pass --kubeconfig or --context")
	}
	if err == nil {
		config.Timeout = timeout
	}
	return config, err
}

func (g *globals) connect() (cluster *cli.Cluster, namespace string, err error) {
	config, err := g.loadSource(g.context)
	if err != nil {
		return nil, "", err
	}
	if cluster, err = cli.Connect(config); err != nil {
		return nil, "", err
	}
	cluster.Context = g.loadTarget
	namespace, _, err = g.loader(g.context, g.overrides).Namespace()
	return cluster, namespace, err
}

// report connects, and prints what get returns. A report that comes with an error is printed too.
func report[T any, R interface {
	*T
	cli.Report
}](g *globals, cmd *cobra.Command, get func(cluster *cli.Cluster, namespace string) (R, error)) error {
	cluster, namespace, err := g.connect()
	if err != nil {
		return err
	}
	terminal := g.terminal(cmd)
	done := terminal.Busy("Waiting for an answer")
	result, err := get(cluster, namespace)
	if done(); result == nil {
		return err
	}
	return errors.Join(terminal.Show(result), err)
}

func (g *globals) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := g.loader("", g.overrides).RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// completing completes with names from the cluster, and with none if that fails.
func (g *globals) completing(list func(*cli.Cluster, context.Context, string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		g.requestTimeout = "3s"
		cluster, namespace, err := g.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return list(cluster, cmd.Context(), namespace), cobra.ShellCompDirectiveNoFileComp
	}
}
