// Command metrics-server is sigs.k8s.io/metrics-server, built on Outrigger's release of the
// Kubernetes libraries so that they are compiled only once.
package main

import (
	"errors"
	"log"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server"
	"sigs.k8s.io/metrics-server/cmd/metrics-server/app/options"
)

func main() {
	opts := options.NewOptions()
	for _, flags := range opts.Flags().FlagSets {
		pflag.CommandLine.AddFlagSet(flags)
	}
	pflag.Parse()
	if err := run(opts); err != nil {
		log.Fatal(err)
	}
}

func run(opts *options.Options) error {
	if err := errors.Join(opts.Validate()...); err != nil {
		return err
	}
	config, err := opts.ServerConfig()
	if err != nil {
		return err
	}
	// Its schemas name types as older libraries did, and these would refuse to start with them.
	config.Apiserver.SkipOpenAPIInstallation = true
	config.Apiserver.OpenAPIV3Config.IgnorePrefixes = []string{"/apis/metrics.k8s.io"}
	s, err := config.Complete()
	if err != nil {
		return err
	}
	return s.RunUntil(server.SetupSignalHandler())
}
