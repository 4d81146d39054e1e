// Command kubectl-outrigger is the kubectl plugin of Outrigger.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has.
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"outrigger.dev/outrigger/internal/version"
)

func main() {
	log.SetLogger(klog.Background())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-outrigger",
		Short:         "Manage Outrigger, a multi-cluster pod scheduler",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl outrigger"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	// kubectl completes a plugin's arguments through the script kubectl_complete-outrigger.
	root.CompletionOptions.DisableDefaultCmd = true
	g := newGlobals(root)
	root.AddCommand(
		g.clusterWide(newJoinCommand(g)), g.clusterWide(newUnjoinCommand(g)), g.clusterWide(newTakeoverCommand(g)), g.clusterWide(newUninstallCommand(g)),
		newStatusCommand(g), newGPUsCommand(g), newPlanCommand(g), newQueueCommand(g), newExplainCommand(g), newChaperonsCommand(g), newCheckCommand(g), newMigrateCommand(g), newManualCommand(),
		&cobra.Command{
			Use:   "version",
			Short: "Print the version of this plugin",
			Args:  cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), version.Version)
				return err
			},
		})
	return root
}

// newManualCommand prints the reference that `make generate` stores.
func newManualCommand() *cobra.Command {
	return &cobra.Command{Use: "manual", Hidden: true, Run: func(cmd *cobra.Command, _ []string) {
		root := cmd.Root()
		cmd.SetOut(cmd.OutOrStdout())
		cmd.Printf("# kubectl outrigger\n\n<!-- Written by `make generate`. -->\n\nEvery command exits with 1 if it fails, and takes these flags:\n\n```\n%s```\n", root.PersistentFlags().FlagUsages())
		cmd.Print("\nThose that give an address or a credential are for the source, but for `--server` and `--tls-server-name` of `join`.\n" +
			"`--as`, `--as-group` and `--as-uid` hold for each of your contexts that a command uses.\n")
		for _, command := range root.Commands() {
			if command.IsAvailableCommand() {
				cmd.Printf("\n## %s\n\n%s\n\n```\n%s\n%s```\n", command.Name(), cmp.Or(command.Long, command.Short+"."), command.UseLine(), command.LocalFlags().FlagUsages())
			}
		}
	}}
}
