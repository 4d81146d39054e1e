// Package devices keeps a proxy pod's ResourceClaims from dangling in the source. Cluster Autoscaler
// gives up each loop, without a word, while a bound or nominated pod has a claim that it cannot find.
package devices

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/dispatch/podwrite"
)

// StandInLabel marks a claim that is there only to be found.
const StandInLabel = "outrigger.dev/stand-in"

// unmeetable keeps a local pod that names a stand-in from running with no device.
var unmeetable = resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{
	{Name: "none", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "stand-in.outrigger.dev"}},
}}}

// Controller looks after the proxy pods that have claims.
type Controller struct {
	client  kubernetes.Interface
	proxies cache.SharedIndexInformer
	pods    corelisters.PodLister
	queue   *worker.Queue[cache.ObjectName]
}

// New returns a Controller that follows the proxy pods.
func New(client kubernetes.Interface, proxies cache.SharedIndexInformer) *Controller {
	return &Controller{client: client, proxies: proxies, pods: corelisters.NewPodLister(proxies.GetIndexer()), queue: worker.NewQueue[cache.ObjectName]("device claims")}
}

// Start works until ctx ends.
func (c *Controller) Start(ctx context.Context) error {
	enqueue := func(obj any) { c.queue.Add(cache.MetaObjectToName(obj.(*corev1.Pod))) }
	_, err := c.proxies.AddEventHandler(cache.FilteringResourceEventHandler{
		FilterFunc: func(obj any) bool {
			pod, ok := obj.(*corev1.Pod)
			return ok && len(pod.Spec.ResourceClaims) > 0 && cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName) != ""
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: enqueue},
	})
	if err != nil && ctx.Err() == nil {
		return err
	}
	c.queue.Run(ctx, 2, c.sync)
	return nil
}

func (c *Controller) sync(ctx context.Context, name cache.ObjectName) error {
	// A lister's only error is "not found".
	pod, _ := c.pods.Pods(name.Namespace).Get(name.Name)
	if pod == nil || podstatus.Terminal(&pod.Status) {
		return nil
	}
	// The real claim or template may come later in the same manifest.
	if copies.Early(pod, time.Now()) {
		c.queue.AddAfter(name, time.Second)
		return nil
	}
	status := pod.Status.DeepCopy()
	for _, claim := range pod.Spec.ResourceClaims {
		generated := slices.ContainsFunc(status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == claim.Name })
		if claim.ResourceClaimName != nil {
			if err := c.keepStandIn(ctx, pod, *claim.ResourceClaimName); err != nil {
				return err
			}
		} else if !generated {
			missing, err := c.lacksTemplate(ctx, pod.Namespace, ptr.Deref(claim.ResourceClaimTemplateName, ""))
			if err != nil {
				return err
			}
			if missing {
				// With no claim's name, this says that the pod needs none here.
				status.ResourceClaimStatuses = append(status.ResourceClaimStatuses, corev1.PodResourceClaimStatus{Name: claim.Name})
			}
		}
	}
	if len(status.ResourceClaimStatuses) == len(pod.Status.ResourceClaimStatuses) {
		return nil
	}
	_, err := podwrite.Writer{Client: c.client}.SetStatus(ctx, pod, status)
	return client.IgnoreNotFound(err)
}

func (c *Controller) lacksTemplate(ctx context.Context, namespace, name string) (bool, error) {
	_, err := c.client.ResourceV1().ResourceClaimTemplates(namespace).Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}

// keepStandIn makes the pod an owner of the stand-in, which so goes with the last pod that names it.
func (c *Controller) keepStandIn(ctx context.Context, pod *corev1.Pod, name string) error {
	claims, owner := c.client.ResourceV1().ResourceClaims(pod.Namespace), metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	claim, err := claims.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = claims.Create(ctx, &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{StandInLabel: "true"}, OwnerReferences: []metav1.OwnerReference{owner},
		}, Spec: unmeetable}, metav1.CreateOptions{})
		return client.IgnoreNotFound(err) // The source does not serve claims.
	case err == nil && metav1.HasLabel(claim.ObjectMeta, StandInLabel) && !slices.Contains(claim.OwnerReferences, owner):
		// API types always encode.
		patch, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: claim.UID, OwnerReferences: []metav1.OwnerReference{owner}}})
		_, err = claims.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
