package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"outrigger.dev/outrigger/plugin/cli"
	"outrigger.dev/outrigger/plugin/join"
)

var errOutputNeedsDryRun = errors.New("--output prints what would be done: add --dry-run")

func newMigrateCommand(g *globals) *cobra.Command {
	var files []string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Convert Admiralty's targets and sources",
		Long: `Create an Outrigger object for each of Admiralty's ClusterTargets, Targets, ClusterSources
and Sources in this cluster, or in a file, and name each that cannot be converted.
Admiralty's objects are left as they are. It is safe to run again.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if g.format != "" && !dryRun {
				return errOutputNeedsDryRun
			}
			var cluster *cli.Cluster
			var namespace string
			if files == nil || !dryRun {
				if cluster, namespace, err = g.connect(); err != nil {
					return err
				}
			}
			var theirs []unstructured.Unstructured
			if files == nil {
				theirs, err = cluster.AdmiraltyObjects(cmd.Context())
			} else {
				theirs, err = readManifests(cmd, files)
			}
			if err != nil {
				return err
			}
			ours, unconverted := cli.Convert(theirs)
			if cluster != nil {
				unconverted = errors.Join(unconverted, cluster.Vet(cmd.Context(), ours, namespace))
			}
			switch {
			case len(ours) == 0 && unconverted == nil && files != nil:
				return fmt.Errorf("%s has no object of multicluster.admiralty.io", strings.Join(files, ", "))
			case len(ours) == 0 && unconverted == nil:
				return errors.New("found no target or source of Admiralty's: choose its cluster with --context, or its manifests with --filename")
			case dryRun:
				return errors.Join(g.terminal(cmd).Show(cli.ListOf(ours)), unconverted)
			default:
				return errors.Join(cluster.Migrate(cmd.Context(), g.terminal(cmd), ours, namespace), unconverted)
			}
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "manifests to convert in place of the cluster's objects, or - for standard input")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the objects")
	return g.addOutput(cmd, "json", "yaml")
}

func newTakeoverCommand(g *globals) *cobra.Command {
	var opts join.TakeoverOptions
	var confirmed bool
	cmd := &cobra.Command{
		Use:   "takeover",
		Short: "Let a source that was restored from a backup take the place of its original",
		Long: `A source that was restored into a new cluster places no pod, as its original's may still run.
This revokes the original's access, adopts its copies and volumes, and ends its pods. Then this
source starts their successors. It is safe to run again.

It uses your context of each ClusterTarget's name. Without one it uses the source's own
credentials, with which it cannot revoke the original's.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if !confirmed && !opts.DryRun {
				return errors.New("this ends every pod that the original source runs in its targets: see what would go with --dry-run, then add --yes")
			}
			if opts.Timeout <= 0 {
				return errors.New("--timeout must be positive, such as 10m")
			}
			opts.SourceContext, opts.Load, opts.Progress = g.context, g.loadTarget, cmd.OutOrStdout()
			if opts.Source, err = g.loadSource(g.context); err != nil {
				return err
			}
			return join.Takeover(cmd.Context(), opts)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&confirmed, "yes", false, "confirm that the original's pods may end")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "only say what would be done")
	flags.StringToStringVar(&opts.TargetContexts, "target-context", nil, "your context for a target, as NAME=CONTEXT; repeat it for each")
	flags.DurationVar(&opts.Timeout, "timeout", 11*time.Minute, "how long to wait for the old pods to end")
	return cmd
}

func newUninstallCommand(g *globals) *cobra.Command {
	var options cli.UninstallOptions
	var confirmed bool
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Clear a cluster, so that `helm uninstall` leaves nothing stuck",
		Long: `Drain and delete this cluster's targets and virtual nodes, and delete its sources, their
pods and the copies that followed them. Volumes and namespaces stay. It works
after "helm uninstall" too, and then removes the finalizers itself.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !confirmed && !options.DryRun {
				return errors.New("this ends every pod that Outrigger runs from or in this cluster: see what would go with --dry-run, then add --yes")
			}
			cluster, _, err := g.connect()
			if err != nil {
				return err
			}
			return cluster.Uninstall(cmd.Context(), g.terminal(cmd), options)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&confirmed, "yes", false, "confirm that the pods may end")
	flags.BoolVar(&options.DryRun, "dry-run", false, "only list what would be deleted")
	flags.BoolVar(&options.Force, "force", false, "do not wait for pods to be drained")
	flags.DurationVar(&options.Timeout, "timeout", 11*time.Minute, "how long to wait for that")
	return cmd
}
