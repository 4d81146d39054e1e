// Package podwrite makes the writes of a scheduler and a kubelet, each with the
// precondition that keeps it off a pod that has been replaced.
package podwrite

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// ErrDeleted is a "not found" for a pod that was deleted instead.
var ErrDeleted error = apierrors.NewNotFound(corev1.Resource("pods"), "")

// Writer writes to the pods of one cluster.
type Writer struct {
	Client kubernetes.Interface
}

// Bind assigns the pod to a node. If its namespace is being deleted, no binding will ever be
// admitted, so it deletes the pod and returns ErrDeleted.
func (w Writer) Bind(ctx context.Context, pod *corev1.Pod, node string) error {
	binding := &corev1.Binding{ObjectMeta: identity(pod), Target: corev1.ObjectReference{Kind: "Node", Name: node}}
	err := w.Client.CoreV1().Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return cmp.Or(w.Delete(ctx, pod, nil), ErrDeleted)
	}
	return err
}

// SetStatus replaces the status of this very version of the pod.
func (w Writer) SetStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus) (*corev1.Pod, error) {
	// Encoding writes to each Quantity, and the cache shares those with other goroutines.
	next := pod.DeepCopy()
	status.DeepCopyInto(&next.Status)
	return w.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
}

// Evict begins the pod's deletion, if its disruption budget allows.
func (w Writer) Evict(ctx context.Context, pod *corev1.Pod, gracePeriodSeconds *int64) error {
	// The typed client would sit out a budget's Retry-After, ten times over.
	return w.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(&policyv1.Eviction{ObjectMeta: identity(pod), DeleteOptions: new(deletion(pod, gracePeriodSeconds))}).MaxRetries(0).Do(ctx).Error()
}

// Delete begins the pod's deletion. A nil grace period is the pod's own.
func (w Writer) Delete(ctx context.Context, pod *corev1.Pod, gracePeriodSeconds *int64) error {
	return w.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, deletion(pod, gracePeriodSeconds))
}

// Remove completes the pod's deletion.
func (w Writer) Remove(ctx context.Context, pod *corev1.Pod) error {
	return w.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, deletion(pod, new(int64(0))))
}

func identity(pod *corev1.Pod) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

func deletion(pod *corev1.Pod, gracePeriodSeconds *int64) metav1.DeleteOptions {
	return metav1.DeleteOptions{GracePeriodSeconds: gracePeriodSeconds, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
}
