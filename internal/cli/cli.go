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

	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/election"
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

// target is a ClusterTarget or a Target.
type target struct {
	client.Object
	spec   *v1alpha1.TargetSpec
	status *v1alpha1.TargetStatus
}

func (t target) String() string {
	if t.GetNamespace() == "" {
		return t.GetName()
	}
	return t.GetNamespace() + "/" + t.GetName()
}

func (t target) ready() metav1.Condition {
	if ready := meta.FindStatusCondition(t.status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{Reason: "Unknown", Message: "the proxy has not answered"}
}

// targets lists the ClusterTargets, and the Targets of a namespace, or of all for "".
func (c *Cluster) targets(ctx context.Context, namespace string) ([]target, error) {
	var clusterTargets v1alpha1.ClusterTargetList
	var targets v1alpha1.TargetList
	for _, list := range []client.ObjectList{&clusterTargets, &targets} {
		if err := c.List(ctx, list, client.InNamespace(namespace)); meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("this cluster is not an Outrigger source: choose one with --context, or install the chart with source.enabled=true (%w)", err)
		} else if err != nil {
			return nil, err
		}
	}
	var found []target
	for i := range clusterTargets.Items {
		t := &clusterTargets.Items[i]
		found = append(found, target{t, &t.Spec, &t.Status})
	}
	for i := range targets.Items {
		t := &targets.Items[i]
		found = append(found, target{t, &t.Spec, &t.Status})
	}
	return found, nil
}

// reach connects to a target as the source does. Where that takes a plugin, it uses
// the user's context of the target's name, if that is the same cluster.
func (c *Cluster) reach(ctx context.Context, t target) (there *Cluster, asSource bool, err error) {
	if t.spec.Self {
		return c, false, nil
	}
	connect := func(config *rest.Config, err error) (*Cluster, error) {
		if err != nil {
			return nil, err
		}
		config.Timeout = targetTimeout
		return Connect(config)
	}
	err = fmt.Errorf("it has no kubeconfig, and your context %s is missing or another cluster", t.GetName())
	if ref := t.spec.KubeconfigSecret; ref != nil {
		if there, err = connect(c.configFrom(ctx, t.GetNamespace(), *ref)); err == nil {
			return there, true, nil
		}
	}
	if c.Context != nil && t.GetNamespace() == "" {
		if own, ownErr := connect(c.Context(t.GetName())); ownErr == nil {
			if id, _ := own.id(ctx); id != "" && id == string(t.status.ClusterID) {
				return own, false, nil
			}
		}
	}
	return nil, false, err
}

// configFrom reads the kubeconfig of a target of a namespace, or of a ClusterTarget for "".
func (c *Cluster) configFrom(ctx context.Context, namespace string, ref v1alpha1.KubeconfigSecret) (*rest.Config, error) {
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: cmp.Or(namespace, ref.Namespace), Name: ref.Name}, &secret); err != nil {
		return nil, err
	}
	ref.Key = cmp.Or(ref.Key, "config")
	return kubeconfig.FromSecret(&secret, &ref, nil)
}

func (c *Cluster) id(ctx context.Context) (string, error) {
	var system corev1.Namespace
	err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system)
	return string(system.UID), err
}

// proxyPods lists the elected pods of a namespace, or of all for "". It goes by pages,
// and keeps no others.
func (c *Cluster) proxyPods(ctx context.Context, namespace string) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.Clientset.CoreV1().Pods(namespace).List(ctx, options)
	}
	err := pager.New(list).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if pod := object.(*corev1.Pod); metav1.HasAnnotation(pod.ObjectMeta, election.RecordAnnotation) {
			pods = append(pods, pod)
		}
		return nil
	})
	return pods, err
}
