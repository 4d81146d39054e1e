package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"outrigger.dev/outrigger/plugin/cli"
)

func newStatusCommand(g *globals) *cobra.Command {
	return g.addOutput(&cobra.Command{
		Use:   "status",
		Short: "Show each target's health, free room and pods",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(g, cmd, func(c *cli.Cluster, _ string) (*cli.Fleet, error) { return c.Status(cmd.Context()) })
		},
	}, "wide", "json", "yaml")
}

func newExplainCommand(g *globals) *cobra.Command {
	return g.addOutput(&cobra.Command{
		Use:   "explain (POD | KIND/NAME)",
		Short: "Say why a pod or a whole workload waits, or where it runs",
		Long: `Say why a pod is not in each target, in that target's words, what it waits for, and
what you can do. For a pod that has been placed, say where, and when each step was.
It needs only the right to read the pod.

For any owner of pods, give one account of them all: where each of its groups is or waits,
which pod holds it up, and why.`,
		Example: `  kubectl outrigger explain train-0-x7k2p
  kubectl outrigger explain jobset/train`,
		Args:              one("one pod, or one KIND/NAME"),
		ValidArgsFunction: g.completing((*cli.Cluster).PodNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := args[0]
			if kind, rest, qualified := strings.Cut(name, "/"); qualified && !slices.Contains([]string{"po", "pod", "pods"}, strings.ToLower(kind)) {
				return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Account, error) {
					return c.ExplainOwner(cmd.Context(), namespace, kind, rest)
				})
			} else if qualified {
				name = rest
			}
			return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Explanation, error) {
				return c.Explain(cmd.Context(), namespace, name)
			})
		},
	}, "wide", "json", "yaml")
}

func newChaperonsCommand(g *globals) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "chaperons",
		Short: "List the chaperons in all targets, beside their proxy pods and delegates",
		Long: `List this source's chaperons in all targets, each beside its proxy pod and its delegate.
It asks the targets from this machine, with the source's kubeconfig Secrets, or else
with your context of the target's name.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Chaperons, error) {
				if all {
					namespace = ""
				}
				return c.Chaperons(cmd.Context(), namespace)
			})
		},
	}
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "list those of every namespace")
	return g.addOutput(cmd, "wide", "json", "yaml")
}

func newCheckCommand(g *globals) *cobra.Command {
	return g.addOutput(&cobra.Command{
		Use:   "check",
		Short: "Test the installation, and say how to mend what fails",
		Long: `Test the proxy, the webhook, its certificate and the permissions in a source, and each
target's connection, versions, permissions, clock and logs. It changes nothing.

It warns of the volumes in a target that no claim leads to, and of the objects that need a step
of the changelog, so run a new release's plugin before you upgrade. In a target, it lists
the namespaces that are in use and closed. A warning does not make it fail.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(g, cmd, func(c *cli.Cluster, _ string) (*cli.Checks, error) { return c.Check(cmd.Context()) })
		},
	}, "json", "yaml")
}

func one(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("name %s: %s", what, cmd.UseLine())
		}
		return nil
	}
}
