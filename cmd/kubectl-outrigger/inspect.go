package main

import (
	"fmt"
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
		Use:   "explain POD",
		Short: "Say why a pod waits, or where it runs",
		Long: `Say why a pod is not in each target, in that target's words, what it waits for, and
what you can do. For a pod that has been placed, say where, and when each step was.
It needs only the right to read the pod.`,
		Args:              one("one pod"),
		ValidArgsFunction: g.completing((*cli.Cluster).PodNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimPrefix(strings.TrimPrefix(args[0], "pods/"), "pod/")
			if strings.Contains(name, "/") {
				return fmt.Errorf("%s is not a pod: name one of its pods", name)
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
