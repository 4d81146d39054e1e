// Package bystander looks after the pods that come to a virtual node without
// being proxy pods. They are never forwarded, and no kubelet would ever report on
// them or complete their deletion.
package bystander

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/dispatch/podwrite"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state/podcache"
)

const (
	reasonNotForwarded = "NotForwarded"
	workers            = 4
)

// Controller stands in for a kubelet, for bystanders only.
type Controller struct {
	writer podwrite.Writer
	cache  *podcache.Cache
	pods   corelisters.PodLister
	nodes  corelisters.NodeLister
	queue  *worker.Queue[cache.ObjectName]
}

// New returns a Controller that follows the cache.
func New(client kubernetes.Interface, pods *podcache.Cache) *Controller {
	return &Controller{
		writer: podwrite.Writer{Client: client},
		cache:  pods,
		pods:   corelisters.NewPodLister(pods.Bystanders.GetIndexer()),
		nodes:  pods.Informers.Core().V1().Nodes().Lister(),
		queue:  worker.NewQueue[cache.ObjectName]("bystanders"),
	}
}

func (c *Controller) watch() error {
	enqueue := func(obj any) { c.queue.Add(cache.MetaObjectToName(obj.(*corev1.Pod))) }
	// A pod can reach the cache before its node does.
	_, nodesErr := c.cache.Informers.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{AddFunc: func(node any, atStart bool) {
		if atStart {
			return
		}
		for _, obj := range c.cache.Bystanders.GetStore().List() {
			if podcache.NodeOf(obj.(*corev1.Pod)) == node.(*corev1.Node).Name {
				enqueue(obj)
			}
		}
	}})
	_, podsErr := c.cache.Bystanders.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) }})
	return errors.Join(podsErr, nodesErr)
}

// Start works until ctx ends.
func (c *Controller) Start(ctx context.Context) error {
	if err := c.watch(); err != nil && ctx.Err() == nil {
		return err
	}
	c.queue.Run(ctx, workers, func(ctx context.Context, name cache.ObjectName) error {
		if err := c.sync(ctx, name); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
	return nil
}

func (c *Controller) sync(ctx context.Context, name cache.ObjectName) error {
	pod, err := c.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil || protocol.ClaimOf(pod) != nil {
		return err
	}
	// Not found unless it is a virtual node: a real one may have such a name.
	node, err := c.nodes.Get(podcache.NodeOf(pod))
	if err != nil {
		return err
	}

	switch status := statusFor(pod, time.Now()); {
	case pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil:
		// The cluster's scheduler would leave it Pending on a target with no nodes,
		// or preempt proxy pods for it on a full one.
		return c.writer.Bind(ctx, pod, node.Name)
	case !equality.Semantic.DeepEqual(status, &pod.Status):
		_, err = c.writer.SetStatus(ctx, pod, status)
		return err
	case podstatus.HalfDeleted(pod):
		return c.writer.Remove(ctx, pod)
	default:
		return nil
	}
}

// statusFor shows a DaemonSet's pod as Ready, or every rollout would wait for it.
// Any other stays Pending: failing it would only make its owner send another.
func statusFor(pod *corev1.Pod, now time.Time) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	switch {
	case podstatus.Terminal(status):
	case pod.DeletionTimestamp != nil:
		podstatus.Fail(status, now)
	case podcache.IsDaemon(pod):
		status.Phase, status.Reason = corev1.PodRunning, reasonNotForwarded
		status.Message = "This pod runs nothing: its node is a virtual node, and DaemonSets are not forwarded to other clusters."
		for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
			podstatus.Set(status, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue}, now)
		}
	default:
		status.Reason = reasonNotForwarded
		status.Message = "This pod is on a virtual node, but did not opt in, so it will not run. Create it again with the annotation " +
			v1alpha1.ElectAnnotation + " in an enabled namespace, or without tolerating the taint " + v1alpha1.VirtualNodeTaintKey + "."
	}
	return status
}
