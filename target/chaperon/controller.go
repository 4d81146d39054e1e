package chaperon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"outrigger.dev/outrigger/internal/apiclient"
	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/echo"
	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/internal/tracing"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/autoscaler"
	"outrigger.dev/outrigger/target/classes"
	"outrigger.dev/outrigger/target/grants"
	"outrigger.dev/outrigger/target/provisioning"
)

const (
	// workers bounds the agent's concurrent requests to its API server. One namespace gets 16.
	workers = 24
	// stepTimeout leaves room for admission webhooks, which get 10 s by default.
	stepTimeout = 20 * time.Second
	// kubeletPatience is how long the report of a binding waits for the kubelet's first
	// word, so that one write serves for both.
	kubeletPatience = 250 * time.Millisecond
)

type reconciler struct {
	client     client.Client
	live       client.Reader
	chaperons  *apiclient.Client
	namespaces *grants.Gate
	classes    *classes.Keeper
	requests   *provisioning.Requester
	quotas     *optional.Cache[elasticquota.ElasticQuota]
	// strict speaks JSON, in which an API server can tell a field that it does not know.
	strict corev1client.PodsGetter
	events *eventCache
	echo   echo.Tracker
	// boundAt holds when each new delegate was first seen, by its UID.
	boundAt *utilcache.Expiring
}

// Setup adds the chaperon controller to the manager.
func Setup(mgr ctrl.Manager, chaperons *apiclient.Client, namespaces *grants.Gate, keeper *classes.Keeper, quotas *optional.Cache[elasticquota.ElasticQuota]) error {
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	asJSON := rest.CopyConfig(mgr.GetConfig())
	asJSON.ContentType, asJSON.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeProtobuf
	strict, err := corev1client.NewForConfigAndClient(asJSON, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), chaperons: chaperons, namespaces: namespaces, classes: keeper, quotas: quotas, strict: strict,
		requests: provisioning.New(mgr.GetClient(), mgr.GetAPIReader()), echo: echo.NewTracker(), boundAt: utilcache.NewExpiring(),
	}
	// A chaperon is in the cache before its pod is made.
	r.events = newEventCache(clientset, func(name types.NamespacedName) bool {
		return !apierrors.IsNotFound(r.client.Get(context.Background(), name, &v1alpha1.PodChaperon{}, client.UnsafeDisableDeepCopy))
	})
	if err := mgr.Add(r.events); err != nil {
		return err
	}

	owned := predicate.NewPredicateFuncs(func(obj client.Object) bool { return Owned(obj.(*corev1.Pod)) })
	b := ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.PodChaperon{}).
		Watches(&corev1.Pod{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(owned)).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.inNamespace), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&v1alpha1.Source{}, handler.EnqueueRequestsFromMapFunc(r.inNamespace), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			ReconciliationTimeout:   stepTimeout,
			NewQueue:                r.newQueue,
		})
	for _, informer := range r.events.informers {
		b = b.WatchesRawSource(&source.Informer{Informer: informer, Handler: handler.EnqueueRequestsFromMapFunc(r.concernedBy)})
	}
	return b.Complete(r)
}

// newQueue keeps one namespace's large pods, or its slow admission, from taking all workers.
func (r *reconciler) newQueue(name string, _ workqueue.TypedRateLimiter[ctrl.Request]) workqueue.TypedRateLimitingInterface[ctrl.Request] {
	return worker.NewFairQueue(name, worker.Sharing[ctrl.Request]{
		Workers:   workers,
		Namespace: func(request ctrl.Request) string { return request.Namespace },
		Size: func(request ctrl.Request) int {
			var chaperon v1alpha1.PodChaperon
			_ = r.client.Get(context.Background(), request.NamespacedName, &chaperon, client.UnsafeDisableDeepCopy) // One that is gone has no size.
			return len(chaperon.Spec.Template.Raw)
		},
	})
}

// inNamespace takes a namespace, or an object in one.
func (r *reconciler) inNamespace(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
	var list v1alpha1.PodChaperonList
	if err := r.client.List(ctx, &list, client.InNamespace(cmp.Or(obj.GetNamespace(), obj.GetName())), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot find the chaperons of a namespace")
	}
	for i := range list.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

// concernedBy returns the pod that an event is about or, for news of the autoscaler's orders, every pod that waits.
func (r *reconciler) concernedBy(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
	event := obj.(*corev1.Event)
	if !r.events.status.Add(event) {
		return []ctrl.Request{{NamespacedName: types.NamespacedName{Namespace: event.InvolvedObject.Namespace, Name: event.InvolvedObject.Name}}}
	}
	var list v1alpha1.PodChaperonList
	if err := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot find the chaperons that wait for a node")
	}
	for i := range list.Items {
		if chaperon := &list.Items[i]; chaperon.Status.Phase == v1alpha1.ChaperonWaiting {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(chaperon)})
		}
	}
	return requests
}

// Reconcile takes one step. The watch event for that write brings the next.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	view, err := r.look(ctx, r.client, req.NamespacedName)
	if errors.Is(err, grants.ErrUpgrading) {
		return ctrl.Result{RequeueAfter: 200 * time.Millisecond}, nil
	}
	if err != nil || r.behind(view) {
		return ctrl.Result{}, err
	}
	step := Next(view)
	if step.Confirm {
		if view, err = r.look(ctx, r.live, req.NamespacedName); err != nil {
			return ctrl.Result{}, err
		}
		step = Next(view)
	}
	if step, err = r.provision(ctx, view, step); err != nil {
		return ctrl.Result{}, err
	}
	if reportsOnlyABinding(view, step) {
		if wait := r.patienceLeft(view); wait > 0 {
			return ctrl.Result{RequeueAfter: wait}, nil
		}
	}
	err = r.take(ctx, view, step)
	if step.Action != Rest {
		ctrl.LoggerFrom(ctx).V(2).Info("Step", "pod", sourcePodOf(view), "action", step.Action, "phase", step.Status.Phase, "err", err)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, classes.ErrSettling) {
		// The view was stale, which is routine. Quota admission can conflict with
		// no event to follow, so look again in any case.
		return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: step.RecheckIn}, nil
}

func (r *reconciler) patienceLeft(v View) time.Duration {
	since, seen := r.boundAt.Get(v.Pod.UID)
	if !seen {
		since = v.Now
		r.boundAt.Set(v.Pod.UID, since, time.Minute)
	}
	return since.(time.Time).Add(kubeletPatience).Sub(v.Now)
}

// look returns objects that share memory with the cache.
func (r *reconciler) look(ctx context.Context, reader client.Reader, name types.NamespacedName) (View, error) {
	view := View{Chaperon: &v1alpha1.PodChaperon{}, Pod: &corev1.Pod{}, Now: time.Now()}
	// The chaperon first: a pod read after it is no older than what it says.
	if err := reader.Get(ctx, name, view.Chaperon, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		view.Chaperon = nil
	} else if err != nil {
		return View{}, err
	} else if status := &view.Chaperon.Status; status.NodeName == "" && !status.Phase.Final() {
		if view.Closed, err = r.namespaces.ClosedTo(ctx, reader, view.Chaperon); err != nil {
			return View{}, err
		}
	}
	if err := reader.Get(ctx, name, view.Pod, client.UnsafeDisableDeepCopy); err != nil {
		view.Pod = nil
		return view, client.IgnoreNotFound(err)
	}
	if view.Chaperon != nil && view.Chaperon.Status.Phase == v1alpha1.ChaperonWaiting && view.Pod.Spec.NodeName != "" {
		var node corev1.Node
		// A node that the cache has yet to show is new too.
		view.OnNewNode = r.client.Get(ctx, client.ObjectKey{Name: view.Pod.Spec.NodeName}, &node) != nil || !node.CreationTimestamp.Before(&view.Pod.CreationTimestamp)
	}
	view.Events = r.events.about(view.Pod.UID)
	if unschedulable(view.Pod) != nil {
		view.ScaleUp, view.ScaleUpUntil = autoscaler.Verdict(r.events.evidence(view.Pod, view.Events), view.Now)
	}
	return view, nil
}

func (r *reconciler) behind(v View) bool {
	chaperon := v.Chaperon != nil && r.echo.Awaited(v.Chaperon)
	pod := v.Pod != nil && r.echo.Awaited(v.Pod)
	return chaperon || pod
}

func (r *reconciler) take(ctx context.Context, v View, step Step) error {
	switch step.Action {
	case Hold:
		return r.hold(ctx, v)
	case Report:
		version, err := r.chaperons.SetStatus(ctx, v.Chaperon, &step.Status)
		if err != nil {
			return err
		}
		r.echo.Wrote(v.Chaperon, version)
		trace(v, &step.Status)
	case Ungate:
		// An empty entry clears managedFields for good, which makes every later write cheaper.
		annotations, _ := json.Marshal(labels.Merge(step.Annotations, nil)) // Strings always encode.
		updated, err := r.patchPod(ctx, v.Pod, `{"metadata":{"uid":%q,"managedFields":[{}],"annotations":%s},"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`, annotations, gate)
		if apierror.IsRefusal(err) && !apierrors.IsNotFound(err) {
			return r.take(ctx, v, RefusedRelease(v, err))
		}
		if err != nil {
			return err
		}
		r.echo.Wrote(v.Pod, updated.ResourceVersion)
	case Bind:
		err := r.strict.Pods(v.Pod.Namespace).Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: v.Pod.Name, UID: v.Pod.UID}, Target: corev1.ObjectReference{Kind: "Node", Name: v.Chaperon.Spec.NodeName},
		}, metav1.CreateOptions{})
		if apierror.IsRefusal(err) && !apierrors.IsNotFound(err) {
			return r.take(ctx, v, RefusedRelease(v, err))
		}
		return err
	case LeaveRequest:
		_, err := r.patchPod(ctx, v.Pod, `{"metadata":{"uid":%q,"annotations":{%q:null,%q:null}}}`, provisioning.ConsumeAnnotation, provisioning.ClassAnnotation)
		return err
	case LetGo:
		_, err := r.patchPod(ctx, v.Pod, `{"metadata":{"uid":%q,"$deleteFromPrimitiveList/finalizers":[%q]}}`, finalizer)
		return err
	case Withdraw:
		return r.client.Delete(ctx, v.Pod, client.Preconditions{UID: &v.Pod.UID, ResourceVersion: &v.Pod.ResourceVersion})
	case Delete:
		return r.client.Delete(ctx, v.Pod, client.Preconditions{UID: &v.Pod.UID}, &client.DeleteOptions{GracePeriodSeconds: step.GracePeriodSeconds})
	case Rest:
		return r.update(ctx, v)
	}
	return nil
}

// patchPod removes one list item. A UID cannot change, so naming it in the
// patch makes it a precondition.
func (r *reconciler) patchPod(ctx context.Context, pod *corev1.Pod, format string, values ...any) (*corev1.Pod, error) {
	updated := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	return updated, r.client.Patch(ctx, updated, client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, format, append([]any{pod.UID}, values...)...)))
}

// trace records the step that a new status ends, if any.
func trace(v View, status *v1alpha1.PodChaperonStatus) {
	before := &v.Chaperon.Status
	if v.Pod == nil || before.Phase == status.Phase {
		return
	}
	span := tracing.Span{Target: v.Chaperon.Labels[v1alpha1.SourceNodeLabel], Outcome: string(status.Phase)}
	switch before.Phase {
	case "":
		span.Name, span.Since = "hold", v.Now
	case v1alpha1.ChaperonWaiting:
		span.Name, span.Since = "scale-up", v.Pod.CreationTimestamp.Time
	default:
		return
	}
	tracing.Record(&v.Pod.ObjectMeta, span)
}

// sourcePodOf names the proxy pod, by which the source's log knows it too.
func sourcePodOf(v View) klog.ObjectRef {
	if v.Chaperon == nil {
		return klog.KObj(v.Pod)
	}
	return klog.KRef(v.Chaperon.Namespace, v.Chaperon.Spec.Source.PodName)
}
