// Package cli is what the commands of kubectl-outrigger do. Each that shows something
// returns a report, which prints as text for people, or as JSON or YAML.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
)

// targetTimeout bounds each request to a target, which may be out of the user's reach.
const targetTimeout = 5 * time.Second

// Cluster is a connection to a source or a target.
type Cluster struct {
	client.Client
	Config    *rest.Config
	Clientset kubernetes.Interface
	// Context returns the user's own connection of a name. It may be nil.
	Context func(name string) (*rest.Config, error)
}

// Connect makes the clients, and no request.
func Connect(config *rest.Config) (*Cluster, error) {
	c := &Cluster{Config: rest.CopyConfig(config)}
	c.Config.QPS = -1
	scheme := runtime.NewScheme()
	err := (&runtime.SchemeBuilder{clientgoscheme.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme)
	if err == nil {
		c.Client, err = client.New(c.Config, client.Options{Scheme: scheme})
	}
	if err == nil {
		c.Clientset, err = kubernetes.NewForConfig(c.Config)
	}
	return c, err
}

func readyOf(t declared.Target) metav1.Condition {
	if ready := meta.FindStatusCondition(t.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{Reason: "Unknown", Message: "the proxy has not answered"}
}

// targets lists the ClusterTargets, and the Targets of a namespace, or of all for "".
func (c *Cluster) targets(ctx context.Context, namespace string) ([]declared.Target, error) {
	found, err := declared.List(ctx, c, client.InNamespace(namespace))
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("this cluster is not an Outrigger source: choose one with --context, or install the chart with source.enabled=true (%w)", err)
	}
	return found, err
}

// reach connects to a target as the source does. Where that takes a plugin, it uses
// the user's context of the target's name, if that is the same cluster.
func (c *Cluster) reach(ctx context.Context, t declared.Target) (there *Cluster, asSource bool, err error) {
	if t.Spec.Self {
		return c, false, nil
	}
	err = fmt.Errorf("it has no kubeconfig, and your context %s is missing or another cluster", t.GetName())
	if t.Spec.KubeconfigSecret != nil {
		if there, err = connectToTarget(c.configFrom(ctx, t)); err == nil {
			return there, true, nil
		}
	}
	if own := c.ownContext(ctx, t); own != nil {
		return own, false, nil
	}
	return nil, false, err
}

// ownContext returns the user's context of a ClusterTarget's name, or nil unless that is the same cluster.
func (c *Cluster) ownContext(ctx context.Context, t declared.Target) *Cluster {
	if c.Context != nil && t.GetNamespace() == "" {
		if own, err := connectToTarget(c.Context(t.GetName())); err == nil {
			if id, _ := own.id(ctx); id != "" && id == string(t.Status.ClusterID) {
				return own
			}
		}
	}
	return nil
}

func connectToTarget(config *rest.Config, err error) (*Cluster, error) {
	if err != nil {
		return nil, err
	}
	config.Timeout = targetTimeout
	return Connect(config)
}

// configFrom reads the kubeconfig of a target that has one.
func (c *Cluster) configFrom(ctx context.Context, t declared.Target) (*rest.Config, error) {
	var secret corev1.Secret
	if err := c.Get(ctx, t.Secret(), &secret); err != nil {
		return nil, err
	}
	ref := *t.Spec.KubeconfigSecret
	ref.Key = cmp.Or(ref.Key, kubeconfig.DefaultKey)
	return kubeconfig.FromSecret(&secret, &ref, nil)
}

func (c *Cluster) id(ctx context.Context) (string, error) {
	var system corev1.Namespace
	err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system)
	return string(system.UID), err
}

// proxyPods lists the elected pods of a namespace, or of all for "".
func (c *Cluster) proxyPods(ctx context.Context, namespace string) ([]*corev1.Pod, error) {
	return c.selectProxyPods(ctx, namespace, "")
}

// selectProxyPods takes a field selector. It goes by pages, and keeps no other pods.
func (c *Cluster) selectProxyPods(ctx context.Context, namespace, fields string) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.Clientset.CoreV1().Pods(namespace).List(ctx, options)
	}
	err := pager.New(list).EachListItemWithAlloc(ctx, metav1.ListOptions{FieldSelector: fields}, func(object runtime.Object) error {
		if pod := object.(*corev1.Pod); election.Elected(pod) {
			pods = append(pods, pod)
		}
		return nil
	})
	return pods, err
}
