package eviction

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// judgedAnnotation on an Eviction tells the chart's policy that the webhook has seen it.
	judgedAnnotation = "outrigger.dev/judged"
	// patience is how long an eviction waits for the source. The chart gives the webhook 10 s.
	patience = 7 * time.Second
)

// Gate is the webhook for evictions.
type Gate struct {
	// Client has no cache, as a standby serves too.
	Client    client.WithWatch
	ClusterID types.UID
}

// Handle implements admission.Handler. Every refusal is a 429, on which kubectl and the autoscalers try again.
func (g *Gate) Handle(ctx context.Context, request admission.Request) admission.Response {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(request.Object.Raw, &eviction); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	if ptr.Deref(request.DryRun, false) {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if err := g.Admit(ctx, client.ObjectKey{Namespace: request.Namespace, Name: request.Name}, options); err != nil {
		refusal := apierrors.NewTooManyRequests("Cannot evict pod: "+err.Error(), 0).ErrStatus
		refusal.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: err.Error()}}
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &refusal}}
	}
	judged := labels.Merge(eviction.Annotations, labels.Set{judgedAnnotation: "true"})
	return admission.Patched("", webhook.JSONPatchOp{Operation: "add", Path: "/metadata/annotations", Value: judged})
}

// Admit returns nil if the API server may go on with an eviction. The source permits one by evicting the proxy pod, which
// debits its budget and takes the pod out of its Services. It then stops the delegate, as it does for any deleted pod.
func (g *Gate) Admit(ctx context.Context, name client.ObjectKey, options metav1.DeleteOptions) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var pod corev1.Pod
	if err := g.Client.Get(ctx, name, &pod); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !atWork(&pod) || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	// The copy of the budget answers a dry run, and the API server a precondition that fails.
	if len(options.DryRun) > 0 || options.Preconditions != nil && ptr.Deref(options.Preconditions.UID, pod.UID) != pod.UID {
		return nil
	}
	var budgets policyv1.PodDisruptionBudgetList
	if err := g.Client.List(ctx, &budgets, client.InNamespace(name.Namespace)); err != nil {
		return err
	}
	s := standingOf(&pod, budgets.Items, g.ClusterID)
	if !s.needsPermit {
		return nil
	}
	var chaperon v1alpha1.PodChaperon
	if err := g.Client.Get(ctx, name, &chaperon); err != nil {
		return client.IgnoreNotFound(err)
	}
	if chaperon.Spec.Stop != nil {
		return nil
	}
	refund, err := g.debitOwn(ctx, s.own, &pod)
	if err != nil {
		return err
	}
	switch refusal, err := g.obtainPermit(ctx, &chaperon, options.GracePeriodSeconds); {
	case refusal != nil:
		return errors.Join(fmt.Errorf("its source cluster, %s, refuses: %s", chaperon.Spec.Source.ClusterName, refusal.Message), refund())
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("its source cluster, %s, has its disruption budget and has yet to answer. If that stays away, the budget lapses after ten minutes", chaperon.Spec.Source.ClusterName)
	case errors.Is(err, errNotAsked):
		return errors.Join(err, refund())
	default:
		return err
	}
}

var errNotAsked = errors.New("its source cluster could not be asked")

// obtainPermit returns the source's refusal, or nil once the pod is being deleted.
func (g *Gate) obtainPermit(ctx context.Context, chaperon *v1alpha1.PodChaperon, gracePeriodSeconds *int64) (*v1alpha1.EvictionRefusal, error) {
	only := []client.ListOption{client.InNamespace(chaperon.Namespace), client.MatchingFields{metav1.ObjectNameField: chaperon.Name}}
	pods, err := g.Client.Watch(ctx, &corev1.PodList{}, only...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotAsked, err)
	}
	defer pods.Stop()
	chaperons, err := g.Client.Watch(ctx, &v1alpha1.PodChaperonList{}, only...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotAsked, err)
	}
	defer chaperons.Stop()
	id, err := g.ask(ctx, client.ObjectKeyFromObject(chaperon), gracePeriodSeconds)
	if err != nil {
		return nil, err
	}
	for {
		var event watch.Event
		select {
		case event = <-pods.ResultChan():
		case event = <-chaperons.ResultChan():
		}
		switch object := event.Object.(type) {
		case *corev1.Pod:
			if object.DeletionTimestamp != nil || event.Type == watch.Deleted {
				return nil, nil
			}
		case *v1alpha1.PodChaperon:
			if refusal := object.Spec.EvictionRefusal; refusal != nil && refusal.ID == id {
				return refusal, nil
			}
		default:
			return nil, errors.New("the wait for the source's answer was cut short")
		}
	}
}

// ask returns the ID of a request that is unanswered, which may be that of another eviction.
func (g *Gate) ask(ctx context.Context, name client.ObjectKey, gracePeriodSeconds *int64) (id string, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var chaperon v1alpha1.PodChaperon
		if err := g.Client.Get(ctx, name, &chaperon); err != nil {
			return err
		}
		if chaperon.AwaitsPermit() {
			id = chaperon.Status.Eviction.ID
			return nil
		}
		id = string(uuid.NewUUID())
		chaperon.Status.Eviction = &v1alpha1.EvictionRequest{ID: id, Time: metav1.Now(), GracePeriodSeconds: gracePeriodSeconds}
		return g.Client.Status().Update(ctx, &chaperon)
	})
	return id, err
}
