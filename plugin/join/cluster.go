package join

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// side is one half of the chart.
type side struct {
	// name is also the side's key in the chart's values.
	name string
	// program names its Deployment, ServiceAccount and ClusterRoleBinding.
	program string
}

var (
	sourceSide = side{name: "source", program: names.Proxy}
	targetSide = side{name: "target", program: names.Agent}
)

func (s side) other() side {
	if s == sourceSide {
		return targetSide
	}
	return sourceSide
}

// cluster is a cluster in which one side of the chart is installed.
type cluster struct {
	client.Client
	side        side
	config      *rest.Config
	contextName string
	id          types.UID
	namespace   string
}

func newClient(config *rest.Config, timeout time.Duration) (client.Client, *rest.Config, error) {
	config = rest.CopyConfig(config)
	config.Timeout = timeout // Discovery takes no context.
	config.QPS = -1          // Requests go one at a time.

	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{clientgoscheme.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme); err != nil {
		return nil, nil, err
	}
	api, err := client.New(config, client.Options{Scheme: scheme})
	return api, config, err
}

func inspect(ctx context.Context, s side, config *rest.Config, contextName string, timeout time.Duration) (*cluster, error) {
	api, config, err := newClient(config, timeout)
	if err != nil {
		return nil, fmt.Errorf("connect to the %s cluster: %w", s.name, err)
	}
	var system corev1.Namespace
	if err := api.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return nil, fmt.Errorf("identify the %s cluster by its namespace kube-system: %w", s.name, err)
	}
	c := &cluster{Client: api, side: s, config: config, contextName: contextName, id: system.UID}

	own, ownErr := FindRelease(ctx, c, s.program)
	if own != nil {
		c.namespace = own.Namespace
		return c, nil
	}
	other, otherErr := FindRelease(ctx, c, s.other().program)
	if err := cmp.Or(ownErr, otherErr); err != nil {
		return nil, fmt.Errorf("look for Outrigger in the %s cluster: %w", s.name, err)
	}
	return nil, notInstalled(s, other, contextName)
}

// gangScheduler returns the name of the chart's scheduler for gangs, or "".
func (c *cluster) gangScheduler(ctx context.Context) (string, error) {
	var binding rbacv1.ClusterRoleBinding
	if err := c.Get(ctx, client.ObjectKey{Name: names.Scheduler}, &binding); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("look for a gang scheduler in the %s cluster: %w", c.side.name, err)
	}
	return binding.Annotations["outrigger.dev/gang-scheduler-name"], nil
}

// notInstalled says how to add a side to a cluster that has, at most, the other.
func notInstalled(s side, other *Release, contextName string) error {
	command := fmt.Sprintf("helm install outrigger charts/outrigger --namespace outrigger-system --create-namespace"+
		" --set image.repository=YOUR-REPOSITORY --set %s.enabled=false", s.other().name)
	if other != nil {
		command = fmt.Sprintf("helm upgrade %s charts/outrigger --namespace %s --reset-then-reuse-values --set %s.enabled=true",
			other.Name, other.Namespace, s.name)
	}
	if contextName != "" {
		command += " --kube-context " + contextName
	}
	return fmt.Errorf("the %s cluster does not have Outrigger's %[1]s side (no ClusterRoleBinding %s); install it with:\n  %s",
		s.name, s.program, command)
}

// logsCommand shows the logs of this side's program.
func (c *cluster) logsCommand() string {
	command := fmt.Sprintf("kubectl logs deployment/%s --namespace %s", c.side.program, c.namespace)
	if c.contextName != "" {
		command += " --context " + c.contextName
	}
	return command
}
