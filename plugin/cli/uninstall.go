package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/plugin/join"
)

// UninstallOptions say how to clear a cluster.
type UninstallOptions struct {
	DryRun bool
	// Force does not wait for a program that runs.
	Force bool
	// Timeout bounds each wait.
	Timeout time.Duration
}

// remnant is a kind of object that must go before the chart does.
type remnant struct {
	kind     schema.GroupVersionKind
	selector client.ListOption
	// ours, if set, tells what Outrigger made from someone's clone of that, which has the same labels.
	ours func(*unstructured.Unstructured) bool
	// program, if it runs, removes our finalizers from them in good order.
	program string
}

// remnants are in order: pods are drained while they can be, and sources lose their
// access before their chaperons go, or they would make new ones.
func remnants() []remnant {
	custom, core, all := v1alpha1.GroupVersion.WithKind, corev1.SchemeGroupVersion.WithKind, client.HasLabels{}
	followed, joined := client.HasLabels{v1alpha1.SourceIDLabel}, client.MatchingLabels{join.ManagedByLabel: join.Manager}
	found := []remnant{
		{custom("ClusterTarget"), all, nil, names.Proxy}, {custom("Target"), all, nil, names.Proxy},
		{core("Node"), client.HasLabels{v1alpha1.VirtualNodeLabel}, nil, ""}, {custom("FleetSummary"), all, nil, ""},
		{custom("ClusterSource"), all, nil, ""}, {custom("Source"), all, nil, ""},
		{custom("PodChaperon"), all, nil, ""}, {core("Pod"), followed, isDelegate, names.Agent},
		{schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"), followed, nil, ""}, {nodev1.SchemeGroupVersion.WithKind("RuntimeClass"), followed, nil, ""},
	}
	for _, kind := range copies.Disposable {
		found = append(found, remnant{kind.GroupVersionKind(), followed, func(object *unstructured.Unstructured) bool {
			// A namespace that a source made needs its default account.
			return copies.Is(object) && !(copies.Ref{Kind: kind, Name: object.GetName()}).MadeByEachCluster()
		}, ""})
	}
	return append(found, remnant{core("Secret"), joined, madeByJoin, ""}, remnant{core("ServiceAccount"), joined, madeByJoin, ""})
}

func isDelegate(pod *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "PodChaperon" && owner.Name == pod.GetName()
}

var joinedName = regexp.MustCompile("^" + names.SourceAccountPrefix + `[0-9a-f-]{36}(-[0-9]+)?$`)

// madeByJoin knows an account and a token by their names, and a kubeconfig by the target that it names.
func madeByJoin(object *unstructured.Unstructured) bool {
	encoded, _, _ := unstructured.NestedString(object.Object, "data", kubeconfig.DefaultKey)
	// What cannot be read is no kubeconfig of ours.
	data, _ := base64.StdEncoding.DecodeString(encoded)
	if stored, err := clientcmd.Load(data); err == nil && stored.CurrentContext != "" {
		return join.IsKubeconfigOf(stored.CurrentContext, object.GetName())
	}
	return joinedName.MatchString(object.GetName())
}

// Uninstall removes all that would be stuck, or left running, once the chart is gone. It
// deletes no volume and no namespace. It is safe to repeat, also after `helm uninstall`.
func (c *Cluster) Uninstall(ctx context.Context, t *Terminal, options UninstallOptions) error {
	for _, r := range remnants() {
		objects, err := c.find(ctx, r)
		if err != nil {
			return err
		}
		if len(objects) == 0 {
			continue
		}
		if options.DryRun {
			for _, object := range objects {
				t.printf("%s would be deleted%s", NameOf(&object), c.evictions(ctx, &object))
			}
			continue
		}
		if err := c.clear(ctx, t, r, objects, options); err != nil {
			return err
		}
		for _, object := range objects {
			t.printf("%s deleted", NameOf(&object))
		}
	}
	if options.DryRun {
		return nil
	}
	if err := c.releaseClaims(ctx); err != nil {
		return err
	}
	t.printf("Nothing is left to get stuck. Run `helm uninstall`, if you have not yet.")
	return nil
}

// evictions says how many pods the deletion of a target would end.
func (c *Cluster) evictions(ctx context.Context, object *unstructured.Unstructured) string {
	if kind := object.GetKind(); kind != "ClusterTarget" && kind != "Target" {
		return ""
	}
	node, _, _ := unstructured.NestedString(object.Object, "status", "nodeName")
	return fmt.Sprintf(", and its pods evicted: %d", join.PodsOn(ctx, c, node))
}

func (c *Cluster) find(ctx context.Context, r remnant) ([]unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(r.kind.GroupVersion().WithKind(r.kind.Kind + "List"))
	if err := c.List(ctx, &list, r.selector); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(object unstructured.Unstructured) bool { return r.ours != nil && !r.ours(&object) }), nil
}

// releaseClaims lets the source's claims be deleted with no proxy. Their ties and their copies stay.
func (c *Cluster) releaseClaims(ctx context.Context) error {
	claims, err := c.find(ctx, remnant{kind: copies.VolumeClaims.GroupVersionKind(), selector: client.HasLabels{}})
	for _, claim := range claims {
		err = errors.Join(err, client.IgnoreNotFound(c.release(ctx, &claim)))
	}
	return err
}

func (c *Cluster) clear(ctx context.Context, t *Terminal, r remnant, objects []unstructured.Unstructured, options UninstallOptions) error {
	var orderly bool
	if r.program != "" && !options.Force {
		var err error
		if orderly, err = c.runs(ctx, r.program); err != nil {
			return fmt.Errorf("%s is installed, and cannot be seen to run (%w): try again, or add --force, which may leave pods running in targets", r.program, err)
		}
	}
	for _, object := range objects {
		if err := c.Delete(ctx, &object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if orderly {
		defer t.Busy(fmt.Sprintf("Waiting for %s to end the pods", r.program))()
		err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, options.Timeout, true, func(ctx context.Context) (bool, error) {
			left, err := c.find(ctx, r)
			return !slices.ContainsFunc(left, func(object unstructured.Unstructured) bool {
				return slices.ContainsFunc(object.GetFinalizers(), isOurs)
			}), err
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s has not finished with each %s in %s: run this again, or add --force, which may leave pods running in targets", r.program, r.kind.Kind, options.Timeout)
		}
		return err
	}
	if r.program == names.Proxy {
		t.line(cell{yellow, "No proxy drains these targets, so their pods may run on. Run `kubectl outrigger uninstall` there, or delete their PodChaperons."})
	}
	for _, object := range objects {
		if err := c.release(ctx, &object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// runs reports false, without an error, only for a program that has been uninstalled.
func (c *Cluster) runs(ctx context.Context, program string) (bool, error) {
	namespace, err := c.installedIn(ctx, program)
	if errors.Is(err, errNotInstalled) {
		return false, nil
	}
	if err == nil {
		_, err = c.leading(ctx, namespace, program)
	}
	return err == nil, err
}

func isOurs(finalizer string) bool {
	return strings.HasPrefix(finalizer, v1alpha1.GroupVersion.Group+"/")
}

// release removes our finalizers from an object, and no others.
func (c *Cluster) release(ctx context.Context, object *unstructured.Unstructured) error {
	if !slices.ContainsFunc(object.GetFinalizers(), isOurs) {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), isOurs))
		return c.Update(ctx, object)
	})
}
