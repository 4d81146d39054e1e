package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/plugin/cli"
	"outrigger.dev/outrigger/plugin/join"
)

func newJoinCommand(g *globals) *cobra.Command {
	var opts join.Options
	var dryRun bool
	var side string
	cmd := &cobra.Command{
		Use:   "join TARGET-CONTEXT",
		Short: "Make a cluster a target of the current one",
		Long: `Make a cluster a target of a source cluster, and wait until it is Ready.

The target gets a ServiceAccount and a ClusterSource for the source. The source
gets a kubeconfig Secret and a ClusterTarget. The chart must be installed in
both. It is safe to run again.`,
		Example: `  # Let the current cluster run pods in the cluster of context gpu-east
  kubectl outrigger join gpu-east

  # Pods with the nodeSelector site: onprem will run there
  kubectl outrigger join basement --cluster-label site=onprem

  # The source's pods reach the target at another address than you do
  kubectl outrigger join kind-gpu --context kind-hub --server https://gpu-control-plane:6443

  # For GitOps. Once both files are applied, a join adds only the credentials
  kubectl outrigger join gpu-east --dry-run -o yaml --side target > gpu-east.yaml
  kubectl outrigger join gpu-east --dry-run -o yaml --side source > hub.yaml`,
		ValidArgsFunction: g.completeContexts,
		Args:              cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if (len(args) == 1) == (opts.TargetContext != "") {
				return errors.New("name the target's context, as the argument or with --target-context but not both: kubectl outrigger join TARGET-CONTEXT")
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
			opts.SourceContext = cmp.Or(opts.SourceContext, g.context)
			if opts.Source, err = g.loadSource(opts.SourceContext); err != nil {
				return fmt.Errorf("load the source's context: %w", err)
			}
			if opts.Target, err = g.loadTarget(opts.TargetContext); err != nil {
				return fmt.Errorf("load the target's context: %w", err)
			}
			opts.Name = cmp.Or(opts.Name, join.DefaultName(opts.TargetContext))
			if dryRun {
				return printPlan(cmd, g, opts, side)
			}
			if g.format != "" || side != "" {
				return errors.New("--output and --side print what would be done: add --dry-run")
			}
			opts.Progress = cmd.OutOrStdout()
			return join.Run(cmd.Context(), opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.SourceContext, "source-context", "", "the same as --context")
	flags.StringVar(&opts.TargetContext, "target-context", "", "the same as the argument")
	flags.StringVar(&opts.Name, "name", "", "the name of the ClusterTarget (default: derived from the target's context)")
	flags.StringVar(&opts.Server, "server", "", "the target's URL as the source's pods reach it (default: as in the last join, or the one in its context)")
	flags.StringVar(&opts.TLSServerName, "tls-server-name", "", "the name that the source expects in the target's certificate (default: worked out from the certificate)")
	flags.StringToStringVar(&opts.ClusterLabels, "cluster-label", nil, "a label of the whole cluster, as KEY=VALUE, by which a pod's nodeSelector can choose it; repeat it for more")
	flags.DurationVar(&opts.Timeout, "timeout", join.DefaultTimeout, "how long to wait for the target to be Ready")
	flags.BoolVar(&opts.Rotate, "rotate", false, "give the source a new token, and revoke the old one once it works")
	flags.BoolVar(&dryRun, "dry-run", false, "only name the objects, or print them with --output; the Secrets are left out")
	flags.StringVar(&side, "side", "", "with --dry-run, show those of the source or of the target only")
	return g.addOutput(cmd, "json", "yaml")
}

func printPlan(cmd *cobra.Command, g *globals, opts join.Options, side string) error {
	source, target, err := join.Plan(cmd.Context(), opts)
	if err != nil {
		return err
	}
	objects, known := map[string][]client.Object{"source": source, "target": target, "": slices.Concat(target, source)}[side]
	if !known {
		return fmt.Errorf("--side is %q: use source or target", side)
	}
	if g.format == "" {
		for _, object := range objects {
			cluster := "Source"
			if slices.Contains(target, object) {
				cluster = "Target"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s would be created, unless it exists\n", cluster, cli.NameOf(object))
		}
		if len(target) > 0 {
			fmt.Fprintln(cmd.OutOrStdout(), "Each cluster would also get a Secret with the token.")
		}
		return nil
	}
	if side == "" && len(target) > 0 {
		cmd.PrintErrln("The ClusterTarget is the source's, and the rest the target's; --side prints one cluster's. The Secret with the token in each is left out.")
	}
	return g.terminal(cmd).Show(cli.ListOf(objects))
}

func newUnjoinCommand(g *globals) *cobra.Command {
	var opts join.UndoOptions
	var sourceOnly bool
	var side string
	cmd := &cobra.Command{
		Use:   "unjoin NAME",
		Short: "Drain a target, and remove it",
		Long: `Cordon a ClusterTarget's node, evict its pods as their disruption budgets allow, and delete it.
Then revoke the source's access in the target, and delete the kubeconfig. It is safe to run again.

It changes nothing if a budget allows no eviction, if a pod has no controller, or if a claim has
its data there. It names those, and --force goes ahead.`,
		Args:              one("one ClusterTarget"),
		ValidArgsFunction: g.completing((*cli.Cluster).ClusterTargetNames),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			opts.Name, opts.SourceContext, opts.Progress = args[0], g.context, cmd.OutOrStdout()
			if opts.Source, err = g.loadSource(g.context); err != nil {
				return err
			}
			if !sourceOnly {
				opts.TargetContext = cmp.Or(opts.TargetContext, opts.Name)
				if opts.Target, err = g.loadTarget(opts.TargetContext); err != nil {
					return fmt.Errorf("%w: check the name with `kubectl outrigger status`, and pass the target's context with --target-context, or add --source-only", err)
				}
			}
			switch {
			case g.format == "" && side == "":
				return join.Undo(cmd.Context(), opts)
			case !opts.DryRun || g.format == "" || sourceOnly:
				return errors.New("to print the objects that would go, use --dry-run and --output, without --source-only")
			default:
				opts.Progress = nil
				return printPlan(cmd, g, opts.Options, side)
			}
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.TargetContext, "target-context", "", "the target's context (default: NAME)")
	flags.BoolVar(&sourceOnly, "source-only", false, "leave the target as it is, as when it is gone")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "only say what would be deleted")
	flags.BoolVar(&opts.Force, "force", false, "end pods that have no controller, leave volumes behind, and override budgets after half of the proxy's --drain-timeout")
	flags.DurationVar(&opts.Timeout, "timeout", 11*time.Minute, "how long to wait for the drain")
	_ = cmd.RegisterFlagCompletionFunc("target-context", g.completeContexts)
	flags.StringVar(&side, "side", "", "with --dry-run and --output, show the objects of the source or of the target only")
	return g.addOutput(cmd, "json", "yaml")
}
