package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"outrigger.dev/outrigger/plugin/cli"
)

func newStatusCommand(g *globals) *cobra.Command {
	return g.addOutput(&cobra.Command{
		Use:   "status",
		Short: "Show each target's health, free room and pods, and the use of the platform's caps",
		Long: `Show each target's health, free room and pods, and the use of each ClusterPlacementPolicy's caps.

A user who may not see the whole fleet gets the targets, caps and pods of one namespace.
That needs the role view there.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Fleet, error) {
				return c.Status(cmd.Context(), namespace)
			})
		},
	}, "wide", "json", "yaml")
}

func newExplainCommand(g *globals) *cobra.Command {
	return g.addOutput(&cobra.Command{
		Use:   "explain (POD | KIND/NAME | KIND NAME)",
		Short: "Say why a pod or a whole workload waits, or where it runs",
		Long: `Say why a pod is not in each target, in that target's words, what it waits for, and
what you can do. For a pod that has been placed, say where, and when each step was.
If its target is silent, say when the pod will be given up. It needs only the right to read
the pod. The role view in its namespace adds the line, and the target's silence.

For any owner of pods, give one account of them all: where each of its groups is or waits,
which pod holds it up, and why.`,
		Example: `  kubectl outrigger explain train-0-x7k2p
  kubectl outrigger explain jobset/train`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: g.completing((*cli.Cluster).PodNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, name, err := objectNamedBy(args)
			if err != nil {
				return fmt.Errorf("%w: %s", err, cmd.UseLine())
			}
			if !slices.Contains([]string{"po", "pod", "pods"}, strings.ToLower(kind)) {
				return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Account, error) {
					return c.ExplainOwner(cmd.Context(), namespace, kind, name)
				})
			}
			return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Explanation, error) {
				return c.Explain(cmd.Context(), namespace, name)
			})
		},
	}, "wide", "json", "yaml")
}

// objectNamedBy takes the forms that kubectl does. A name by itself is a pod's.
func objectNamedBy(args []string) (kind, name string, err error) {
	words := args
	if len(args) == 1 {
		if words = strings.Split(args[0], "/"); len(words) == 1 {
			words = []string{"pod", args[0]}
		}
	}
	if len(words) != 2 || slices.ContainsFunc(words, func(word string) bool { return word == "" || strings.Contains(word, "/") }) {
		return "", "", errors.New("name one pod, or one KIND/NAME")
	}
	return words[0], words[1], nil
}

func newQueueCommand(g *globals) *cobra.Command {
	var all, watch bool
	cmd := &cobra.Command{
		Use:   "queue",
		Short: "List what waits, in the order of the line",
		Long: `List the pods that wait, by priority and then age. The pods of a group are one row.

PLACE is the row's place among the pods that wait for the same kind of node, and OTHERS AHEAD
how many of those before it are of other namespaces. The role view in a namespace is enough.

With --watch, a row is printed again when it changes, and as NoLongerWaiting when it leaves.`,
		Example: `  kubectl outrigger queue --namespace team-a
  kubectl outrigger queue -A --watch`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			chosen := func(namespace string) string {
				if all {
					return ""
				}
				return namespace
			}
			if !watch {
				return report(g, cmd, func(c *cli.Cluster, namespace string) (*cli.Queue, error) {
					return c.Queue(cmd.Context(), chosen(namespace))
				})
			}
			cluster, namespace, err := g.connect()
			if err != nil {
				return err
			}
			return cluster.WatchQueue(cmd.Context(), g.terminal(cmd), chosen(namespace))
		},
	}
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "list what waits in every namespace")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "after the list, print each change")
	return g.addOutput(cmd, "wide", "json", "yaml")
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
