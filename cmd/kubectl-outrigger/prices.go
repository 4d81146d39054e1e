package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"outrigger.dev/outrigger/plugin/cli"
)

func newGPUsCommand(g *globals) *cobra.Command {
	return g.addOutput(&cobra.Command{
		Use:   "gpus",
		Short: "Show each model of GPU in each target, with its price and its time to a new node",
		Long: `For each model, target and price, show the GPUs that are free, in use, can be added and are waited for,
the price of one for an hour, the usual time to a new node, and when one last failed to come.
CAN ADD is unknown until the pool is declared with maxNodes, or its autoscaler reports a limit.
A row with no target counts the pods that wait in the source.

It asks the targets from this machine, as chaperons does.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(g, cmd, func(c *cli.Cluster, _ string) (*cli.GPUs, error) { return c.GPUs(cmd.Context()) })
		},
	}, "json", "yaml")
}

func newPlanCommand(g *globals) *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Say where a manifest's pods would go, why, and what they would cost",
		Long: `Say where the pods of a manifest would go, why, and what they would cost an hour. It creates nothing.
The pods count as new, beside all that exist. The manifest's own policies and claims apply, and the
API server validates its workloads and policies in a dry run. PER HOUR is for all the pods of a row.
With -o wide, it also says what each other place has against them.

It uses the proxy's own planner, and asks the targets from this machine, as chaperons does. It cannot
foresee a target's admission, nor affinity and topology among pods.`,
		Example: "  kubectl outrigger plan -f deployment.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if files == nil {
				return errors.New("name a manifest with -f FILE, or -f - for standard input")
			}
			objects, err := readManifests(cmd, files)
			if err != nil {
				return err
			}
			for i := range objects {
				if own := objects[i].GetNamespace(); g.namespace != "" && own != "" && own != g.namespace {
					return fmt.Errorf("%s is not in namespace %s: remove --namespace", cli.NameOf(&objects[i]), g.namespace)
				}
			}
			return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Plan, error) {
				plan, err := c.Plan(cmd.Context(), objects, namespace)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", strings.Join(files, ", "), err)
				}
				return plan, nil
			})
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "a file or directory of YAML or JSON, or - for standard input; repeat it for more")
	return g.addOutput(cmd, "wide", "json", "yaml")
}
