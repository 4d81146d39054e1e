package workloads

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/lab"
)

// controller is a program in bin/, and the manifests in the module that it was built from.
type controller struct {
	name, module string
	// crds is a directory of the module, and so is webhooks, which has a kustomization.
	crds, webhooks string
	// only names the resources whose webhooks the program serves, if it does not serve all.
	only []string
	// config begins its configuration file. Only a program with webhooks gets one.
	config string
	args   []string
	// sample is a file in testdata whose last object the source accepts once the program serves.
	sample string
}

var controllers = []controller{{
	name: "jobset", module: "sigs.k8s.io/jobset", sample: "jobset.yaml",
	crds: "config/components/crd/bases", webhooks: "config/components/webhook",
	config: "apiVersion: config.jobset.x-k8s.io/v1alpha1",
}, {
	name: "lws", module: "sigs.k8s.io/lws", sample: "leaderworkerset.yaml",
	crds: "config/crd/bases", webhooks: "config/webhook",
	config: "apiVersion: config.lws.x-k8s.io/v1alpha1",
}, {
	name: "kueue", module: "sigs.k8s.io/kueue", sample: "kueue-job.yaml",
	crds: "config/components/crd/bases", webhooks: "config/components/webhook",
	only:   []string{"jobs", "pods", "workloads", "clusterqueues", "resourceflavors", "cohorts"},
	config: "apiVersion: config.kueue.x-k8s.io/v1beta2\nintegrations: {frameworks: [batch/job, pod]}",
}, {
	name: "kuberay", module: "github.com/ray-project/kuberay/ray-operator", sample: "raycluster.yaml",
	crds: "config/crd/bases",
	args: []string{"--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false"},
}}

// commonConfig leaves a program no port but that of its webhooks.
const commonConfig = `%s
kind: Configuration
webhook: {host: %q, port: %d, certDir: %q}
internalCertManagement: {enable: false}
leaderElection: {leaderElect: false}
metrics: {bindAddress: "0"}
health: {healthProbeBindAddress: "0"}
`

// start runs the controller in the source until the lab ends.
func (c controller) start(ctx context.Context, l *lab.Lab) error {
	binary, err := lab.Binary(c.name)
	if err != nil {
		return fmt.Errorf("run make e2e-workloads: %w", err)
	}
	module, err := moduleDir(ctx, c.module)
	if err != nil {
		return err
	}
	crds, err := readManifests(filepath.Join(module, c.crds, "*.yaml"))
	if err != nil {
		return err
	}
	if err := l.Source.Apply(ctx, "", crds...); err != nil {
		return err
	}
	// The source is the kubeconfig's current context.
	args := append([]string{"--kubeconfig=" + l.Kubeconfig}, c.args...)
	if c.webhooks != "" {
		config, err := c.prepareWebhooks(ctx, l, module)
		if err != nil {
			return err
		}
		args = append(args, "--config="+config)
	}
	sample, err := readManifests(filepath.Join("testdata", c.sample))
	if err != nil {
		return err
	}
	return l.Source.StartComponent(ctx, c.name, binary, args, func(ctx context.Context) error {
		object := sample[len(sample)-1].DeepCopy()
		object.SetNamespace(metav1.NamespaceDefault)
		return l.Source.Client.Create(ctx, object, client.DryRunAll)
	})
}

// prepareWebhooks registers the controller's webhooks, and returns the configuration file with which it serves them.
func (c controller) prepareWebhooks(ctx context.Context, l *lab.Lab, module string) (string, error) {
	dir, err := os.MkdirTemp(l.Dir, c.name)
	if err != nil {
		return "", err
	}
	server, err := newWebhookServer(dir)
	if err != nil {
		return "", err
	}
	if err := server.register(ctx, l.Source, c.name, filepath.Join(module, c.webhooks), c.only); err != nil {
		return "", err
	}
	file := filepath.Join(dir, "config.yaml")
	return file, os.WriteFile(file, fmt.Appendf(nil, commonConfig, c.config, server.address.IP, server.address.Port, dir), 0o600)
}

// moduleDir returns where Go keeps the release of a module that the programs are built from.
func moduleDir(ctx context.Context, module string) (string, error) {
	root, err := lab.Root()
	if err != nil {
		return "", err
	}
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
	list.Dir, list.Stderr = filepath.Join(root, "hack", "tools", "workloads"), os.Stderr
	dir, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("finding module %s: %w", module, err)
	}
	return strings.TrimSpace(string(dir)), nil
}

// readManifests returns the objects in the files that match a pattern.
func readManifests(pattern string) ([]*unstructured.Unstructured, error) {
	files, err := filepath.Glob(pattern)
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for _, file := range files {
		manifests, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		objects, err := lab.DecodeManifests(manifests)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, objects...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no manifests in %s", pattern)
	}
	return all, nil
}
