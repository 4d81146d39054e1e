package lab

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Cluster is one control plane, its simulated nodes, and the Outrigger that is installed in it.
type Cluster struct {
	Name string
	// Region is the value of topology.kubernetes.io/region on every node. No two clusters share one.
	Region string

	// Config, Clientset and Client are the admin's. They have no rate limit, and bypass Link.
	Config    *rest.Config
	Clientset kubernetes.Interface
	Client    client.WithWatch

	// Link is the way by which sources reach this cluster.
	Link *Link
	// Gateways are nil unless Options.Gateways is set.
	Gateways Gateways
	// Autoscaler grows and shrinks this cluster. The source's has no pools, and starts disabled.
	Autoscaler *Autoscaler

	lab        *Lab
	index      int
	apiPort    port
	httpClient *http.Client
	// webhooks are by the name of their Service.
	webhooks map[string]*balancer
	release  release
	// kubernetesDir is from Options.Kubernetes, or empty for bin/.
	kubernetesDir string
	// version is the API server's, known once it has started.
	version string

	mu         sync.Mutex
	components map[string][]*replica
}

// newCluster prepares a cluster's files and clients, and starts no process.
func (l *Lab) newCluster(name string, index int, opts Options) (*Cluster, error) {
	c := &Cluster{
		Name:       name,
		Region:     fmt.Sprintf("region-%d", index),
		lab:        l,
		index:      index,
		components: map[string][]*replica{},
		release:    release{chart: opts.Chart, program: opts.Outrigger},
	}
	if err := c.init(opts); err != nil {
		return nil, fmt.Errorf("preparing cluster %s: %w", name, err)
	}
	return c, nil
}

func (c *Cluster) init(opts Options) error {
	if err := c.lab.ports.reserve(&c.apiPort); err != nil {
		return err
	}
	ca, token, err := c.writeCredentials()
	if err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host:               "https://" + c.apiPort.address(),
		BearerToken:        token,
		TLSClientConfig:    rest.TLSClientConfig{CAData: ca},
		QPS:                -1,
		DisableCompression: true,
		WarningHandler:     rest.NoWarnings{},
	}
	if err := c.writeKubeconfig(c.file(adminKubeconfigFile), c.Config.Host, token, ""); err != nil {
		return err
	}
	if err := c.initClients(); err != nil {
		return err
	}
	c.Autoscaler = newAutoscaler(c)
	behindLink := c.apiPort.address()
	if opts.Gateways {
		if err := c.openGateways(opts.Seed); err != nil {
			return err
		}
		behindLink = c.Gateways.Link.address
	}
	if c.Link, err = newLink(c.lab.ctx, behindLink); err != nil {
		return err
	}
	c.webhooks = map[string]*balancer{}
	for service, component := range map[string]string{names.ProxyWebhook.Service: Proxy, names.AgentWebhook.Service: Agent} {
		if c.webhooks[service], err = newBalancer(c.lab.ctx, func() []*replica { return c.replicasOf(component) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) initClients() (err error) {
	if c.httpClient, err = rest.HTTPClientFor(c.Config); err != nil {
		return err
	}
	if c.Clientset, err = kubernetes.NewForConfigAndClient(c.Config, c.httpClient); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme, HTTPClient: c.httpClient})
	return err
}

// StartComponent adds a program to the cluster, and waits until ready returns nil. Like the
// cluster's own components, it has a log, can be killed or frozen, and ends with the lab.
func (c *Cluster) StartComponent(ctx context.Context, name, path string, args []string, ready func(context.Context) error) error {
	return c.run(ctx, name, &replica{name: name, ready: ready}, path, args, nil)
}

// LogPath returns a path among the lab's logs, for something of this cluster's.
func (c *Cluster) LogPath(name string) string {
	return filepath.Join(c.lab.dir.logs(), c.Name+"-"+name)
}

// file names a file in the cluster's state directory.
func (c *Cluster) file(elem ...string) string {
	return c.lab.dir.run(append([]string{c.Name}, elem...)...)
}
