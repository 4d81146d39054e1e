// Package classes gives a pod its PriorityClass and its RuntimeClass, where this cluster lacks one
// and its administrator allows a copy.
package classes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// settling is how long the API server's admission may take to hear of a new class.
	settling = time.Second
	// sweepInterval is the time between two looks for copies that no pod has.
	sweepInterval = time.Minute
)

// ErrSettling asks the caller to try again in a moment.
var ErrSettling = errors.New("the copy of the pod's class is new")

// Policy is what may be copied.
type Policy struct {
	// MaxPriority is nil if no PriorityClass may be.
	MaxPriority    *int32
	RuntimeClasses bool
}

// Keeper makes the copies, and removes them.
type Keeper struct {
	policy Policy
	client client.Client
}

// Setup returns a Keeper, whose sweeps run on the leader.
func Setup(mgr ctrl.Manager, policy Policy) (*Keeper, error) {
	k := &Keeper{policy: policy, client: mgr.GetClient()}
	return k, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := k.sweep(ctx); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot sweep the copies of classes; will try again")
			}
		}, sweepInterval)
		return nil
	}))
}

// Provide sees that a pod which is about to be created can have its classes, or says which is missing.
func (k *Keeper) Provide(ctx context.Context, chaperon *v1alpha1.PodChaperon, pod *corev1.Pod) (missing, err error) {
	if missing, err = k.providePriority(ctx, chaperon, pod); missing != nil || err != nil {
		return missing, err
	}
	return k.provideRuntime(ctx, chaperon, ptr.Deref(pod.Spec.RuntimeClassName, ""))
}

// need is a class that a pod names.
type need struct {
	kind string
	// have is nil if the cluster has no class of that name, and alike says whether it is what is wanted.
	wanted, have client.Object
	alike        bool
	// remedy is what would allow a copy, or "" if one is allowed.
	remedy string
}

func (k *Keeper) providePriority(ctx context.Context, chaperon *v1alpha1.PodChaperon, pod *corev1.Pod) (missing, err error) {
	described := chaperon.Spec.PriorityClass
	if described == nil {
		return nil, nil
	}
	wanted := &schedulingv1.PriorityClass{ObjectMeta: copyFor(chaperon, pod.Spec.PriorityClassName), Value: described.Value, PreemptionPolicy: described.PreemptionPolicy}
	n, have := need{kind: "PriorityClass", wanted: wanted, remedy: k.policy.forbidsPriority(wanted.Value)}, &schedulingv1.PriorityClass{}
	if n.have, err = k.find(ctx, wanted.Name, have); err != nil {
		return nil, err
	}
	if described.GlobalDefault && (n.have == nil || isCopy(have)) {
		pod.Spec.PriorityClassName = ""
		return nil, nil
	}
	n.alike = have.Value == wanted.Value && ptr.Equal(have.PreemptionPolicy, wanted.PreemptionPolicy)
	return k.provide(ctx, n)
}

func (k *Keeper) provideRuntime(ctx context.Context, chaperon *v1alpha1.PodChaperon, name string) (missing, err error) {
	described := chaperon.Spec.RuntimeClass
	if described == nil {
		return k.checkNotCopied(ctx, name)
	}
	wanted := &nodev1.RuntimeClass{ObjectMeta: copyFor(chaperon, name), Handler: described.Handler}
	if described.Overhead != nil {
		if malformed := json.Unmarshal(described.Overhead.Raw, &wanted.Overhead); malformed != nil {
			return fmt.Errorf("the overhead of RuntimeClass %s: %w", name, malformed), nil
		}
	}
	n, have := need{kind: "RuntimeClass", wanted: wanted, remedy: k.policy.forbidsRuntimes()}, &nodev1.RuntimeClass{}
	if n.have, err = k.find(ctx, name, have); err != nil {
		return nil, err
	}
	n.alike = have.Handler == wanted.Handler && equality.Semantic.DeepEqual(have.Overhead, wanted.Overhead)
	return k.provide(ctx, n)
}

func copyFor(chaperon *v1alpha1.PodChaperon, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.SourceIDLabel: chaperon.Labels[v1alpha1.SourceIDLabel]}}
}

// find reads a class and returns it, or nil if there is none.
func (k *Keeper) find(ctx context.Context, name string, class client.Object) (client.Object, error) {
	if err := k.client.Get(ctx, client.ObjectKey{Name: name}, class); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return class, nil
}

// checkNotCopied keeps a pod from a sandbox that only another source has vouched for.
func (k *Keeper) checkNotCopied(ctx context.Context, name string) (missing, err error) {
	var class nodev1.RuntimeClass
	if err := k.client.Get(ctx, client.ObjectKey{Name: name}, &class); err != nil || !isCopy(&class) {
		return nil, client.IgnoreNotFound(err)
	}
	return fmt.Errorf("it has no RuntimeClass %s of its own: create it there", name), nil
}

func (k *Keeper) provide(ctx context.Context, n need) (missing, err error) {
	switch {
	case n.have != nil && !isCopy(n.have):
		return nil, nil
	case n.remedy != "":
		return fmt.Errorf("it has no %s %s of its own: create it there, or %s", n.kind, n.wanted.GetName(), n.remedy), nil
	case n.have == nil:
		return nil, cmp.Or(client.IgnoreAlreadyExists(k.client.Create(ctx, n.wanted)), ErrSettling)
	case !n.alike && n.have.GetLabels()[v1alpha1.SourceIDLabel] != n.wanted.GetLabels()[v1alpha1.SourceIDLabel]:
		return fmt.Errorf("it has another source's %s %s, which differs from this one's: rename one of them", n.kind, n.wanted.GetName()), nil
	case !n.alike && time.Since(n.have.GetCreationTimestamp().Time) < 4*settling:
		return nil, ErrSettling // The pod that it was made for has its turn first.
	case !n.alike:
		// A class cannot change, and its pods do not need it once they are admitted.
		return nil, cmp.Or(k.remove(ctx, n.have), ErrSettling)
	case time.Since(n.have.GetCreationTimestamp().Time).Abs() < 2*settling:
		return nil, ErrSettling // Its time has whole seconds.
	default:
		return nil, nil
	}
}

func (p Policy) forbidsPriority(value int32) string {
	if p.MaxPriority != nil && value <= *p.MaxPriority {
		return ""
	}
	return fmt.Sprintf("set its chart value target.copyClasses.maxPriority to at least %d", value)
}

func (p Policy) forbidsRuntimes() string {
	if p.RuntimeClasses {
		return ""
	}
	return "set its chart value target.copyClasses.runtimeClasses"
}

func isCopy(class metav1.Object) bool {
	_, marked := class.GetLabels()[v1alpha1.SourceIDLabel]
	return marked
}

func (k *Keeper) remove(ctx context.Context, class client.Object) error {
	return client.IgnoreNotFound(k.client.Delete(ctx, class, client.Preconditions{UID: new(class.GetUID())}))
}

// sweep removes the copies that no delegate or candidate names.
func (k *Keeper) sweep(ctx context.Context) (err error) {
	var priorities schedulingv1.PriorityClassList
	var runtimes nodev1.RuntimeClassList
	var pods corev1.PodList
	for _, list := range []client.ObjectList{&priorities, &runtimes, &pods} {
		if err := k.client.List(ctx, list, client.HasLabels{v1alpha1.SourceIDLabel}, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
	}
	removeUnless := func(class client.Object, uses func(corev1.Pod) bool) {
		if time.Since(class.GetCreationTimestamp().Time) > sweepInterval && !slices.ContainsFunc(pods.Items, uses) {
			err = errors.Join(err, k.remove(ctx, class))
		}
	}
	for _, class := range priorities.Items {
		removeUnless(&class, func(pod corev1.Pod) bool { return pod.Spec.PriorityClassName == class.Name })
	}
	for _, class := range runtimes.Items {
		removeUnless(&class, func(pod corev1.Pod) bool { return ptr.Deref(pod.Spec.RuntimeClassName, "") == class.Name })
	}
	return err
}
