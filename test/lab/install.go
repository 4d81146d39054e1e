package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// release is the chart as installed in one cluster.
type release struct {
	mu sync.Mutex
	// source says whether the cluster is a source. Every cluster is a target.
	source bool
	// chart and program are "" for this checkout's.
	chart, program string
	// values come from Options.
	values  Values
	applied []*unstructured.Unstructured
}

// Reinstall renders the chart again, with values over those in Options, and replaces Outrigger's
// processes. It returns when they are ready, or with the end of the log of one that exits.
// Nil values restore the first installation.
func (c *Cluster) Reinstall(ctx context.Context, values Values) error {
	c.release.mu.Lock()
	defer c.release.mu.Unlock()
	if err := c.install(ctx, values); err != nil {
		return fmt.Errorf("installing Outrigger in %s: %w", c.Name, err)
	}
	return nil
}

// Use has every later installation run the program at a path, in place of bin/outrigger.
func (l *Lab) Use(outrigger string) {
	for _, c := range l.Clusters() {
		c.release.mu.Lock()
		c.release.program = outrigger
		c.release.mu.Unlock()
	}
}

// MakeSource reinstalls Outrigger so that this cluster is a source as well. Join gives it targets.
func (c *Cluster) MakeSource(ctx context.Context) error {
	c.release.mu.Lock()
	c.release.source = true
	c.release.mu.Unlock()
	return c.Reinstall(ctx, nil)
}

// manifests renders the chart, with values over those in Options.
func (c *Cluster) manifests(ctx context.Context, values Values) ([]*appsv1.Deployment, []*unstructured.Unstructured, error) {
	objects, err := c.render(ctx, Values{
		"clusterName": c.Name,
		"source":      Values{"enabled": c.release.source},
		"target":      Values{"enabled": true},
	}, c.release.values, values)
	if err != nil {
		return nil, nil, err
	}
	return splitDeployments(objects)
}

func (c *Cluster) install(ctx context.Context, values Values) error {
	deployments, objects, err := c.manifests(ctx, values)
	if err != nil {
		return err
	}
	if err := c.ensureNamespace(ctx, Namespace, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}); err != nil {
		return err
	}

	c.stopDeployments()
	if err := c.applyRelease(ctx, objects); err != nil {
		return err
	}
	if err := forEach(ctx, deployments, c.runDeployment); err != nil {
		return err
	}
	if len(c.replicasOf(Proxy)) == 0 {
		return nil
	}
	return c.waitForWebhook(ctx)
}

func splitDeployments(objects []*unstructured.Unstructured) (deployments []*appsv1.Deployment, others []*unstructured.Unstructured, err error) {
	for _, object := range objects {
		if object.GetKind() != "Deployment" {
			others = append(others, object)
			continue
		}
		deployment := &appsv1.Deployment{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, deployment, true); err != nil {
			return nil, nil, fmt.Errorf("decoding Deployment %s: %w", object.GetName(), err)
		}
		deployments = append(deployments, deployment)
	}
	return deployments, others, nil
}

// applyRelease applies the objects, and deletes those that only the last installation had.
func (c *Cluster) applyRelease(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, old := range c.release.applied {
		if !slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool {
			return o.GetKind() == old.GetKind() && o.GetName() == old.GetName()
		}) {
			if err := c.Client.Delete(ctx, old); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting %s %s: %w", old.GetKind(), old.GetName(), err)
			}
		}
	}
	c.release.applied = objects

	for _, object := range objects {
		if err := c.routeWebhook(object); err != nil {
			return fmt.Errorf("adapting %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return c.Apply(ctx, Namespace, objects...)
}

// Apply applies objects on the server, in order, and waits until the CRDs among them are served.
// A namespaced object that names no namespace goes to the one given.
func (c *Cluster) Apply(ctx context.Context, namespace string, objects ...*unstructured.Unstructured) error {
	var crds []string
	for _, object := range objects {
		if object.GetKind() == "CustomResourceDefinition" {
			crds = append(crds, object.GetName())
		}
		if err := c.apply(ctx, namespace, object); err != nil {
			return fmt.Errorf("applying %s %s in %s: %w", object.GetKind(), object.GetName(), c.Name, err)
		}
	}
	return forEach(ctx, crds, c.waitForCRD)
}

func (c *Cluster) apply(ctx context.Context, namespace string, object *unstructured.Unstructured) error {
	namespaced, err := c.Client.IsObjectNamespaced(object)
	if err != nil {
		return err
	}
	if namespaced && object.GetNamespace() == "" {
		object.SetNamespace(namespace)
	}
	// The copy takes the server's reply, which could not be applied a second time.
	return c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner("lab"), client.ForceOwnership)
}

func (c *Cluster) waitForCRD(ctx context.Context, name string) error {
	return waitFor(ctx, "CRD "+name, func(ctx context.Context) error {
		var crd apiextensionsv1.CustomResourceDefinition
		if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &crd); err != nil {
			return err
		}
		if !apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established) {
			return errors.New("it is not Established")
		}
		// Discovery follows a moment later, and clients need it.
		_, err := c.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, crd.Spec.Versions[0].Name)
		return err
	})
}

// routeWebhook leads the API server to the balancer. The server still checks the certificate
// against the Service's name, as it does in a real cluster.
func (c *Cluster) routeWebhook(object *unstructured.Unstructured) error {
	switch kind := object.GetKind(); {
	case kind == "Service" && c.webhooks[object.GetName()] != nil:
		object.Object["spec"] = map[string]any{"type": string(corev1.ServiceTypeExternalName), "externalName": loopback}
	case kind == "MutatingWebhookConfiguration" || kind == "ValidatingWebhookConfiguration":
		webhooks, _ := object.Object["webhooks"].([]any)
		for _, item := range webhooks {
			webhook, ok := item.(map[string]any)
			if !ok {
				return fmt.Errorf("a webhook is a %T, not an object", item)
			}
			service, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "name")
			if err := unstructured.SetNestedField(webhook, int64(c.webhooks[service].port), "clientConfig", "service", "port"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) ensureNamespace(ctx context.Context, name string, labels map[string]string) error {
	err := c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating namespace %s: %w", name, err)
	}
	return nil
}

// waitForWebhook waits until an opted-in pod is admitted, and has been through the webhook.
func (c *Cluster) waitForWebhook(ctx context.Context) error {
	const namespace = "lab-probe"
	if err := c.ensureNamespace(ctx, namespace, map[string]string{v1alpha1.EnabledLabel: "true"}); err != nil {
		return err
	}
	return waitFor(ctx, "the webhook to admit a pod", func(ctx context.Context) error {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "probe", Annotations: map[string]string{v1alpha1.ElectAnnotation: ""}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
		}
		if err := c.Client.Create(ctx, pod, client.DryRunAll); err != nil {
			return err
		}
		if pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
			return errors.New("the pod kept the default scheduler")
		}
		return nil
	})
}
