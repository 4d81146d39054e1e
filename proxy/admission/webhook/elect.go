package webhook

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	strictjson "sigs.k8s.io/json"

	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/internal/tracing"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/translate"
)

// electing returns the webhook that turns the wanted pods into proxy pods.
func (o Options) electing(wanted func(*corev1.Pod) bool) admission.HandlerFunc {
	return func(ctx context.Context, request admission.Request) admission.Response {
		pod := &corev1.Pod{}
		unknown, err := strictjson.UnmarshalStrict(request.Object.Raw, pod, strictjson.DisallowUnknownFields)
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		if request.Operation != admissionv1.Create || !wanted(pod) && !isCopy(pod) {
			return admission.Allowed("")
		}
		response := edit(pod, func() error {
			if err := o.elect(ctx, request.Namespace, pod); err != nil || len(request.Object.Raw) < surelyFits {
				return err
			}
			return checkSize(pod)
		})
		// Not a denial: a newer API server may give every pod such a field by default.
		for _, field := range unknown {
			response = response.WithWarnings(field.Error() + ": it is newer than this Outrigger, and will not reach the target")
		}
		return response
	}
}

// isCopy reports whether a pod was made from a proxy pod's spec, and so can only be one too.
func isCopy(pod *corev1.Pod) bool {
	return election.Eligible(pod) && (election.Elected(pod) || election.IsBareCopy(pod))
}

func (o Options) elect(ctx context.Context, namespace string, pod *corev1.Pod) error {
	began, again := time.Now(), election.Elected(pod)
	if election.IsBareCopy(pod) {
		others, err := o.Client.Pods(namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.schedulerName", pod.Spec.SchedulerName).String(),
		})
		if err != nil {
			return fmt.Errorf("looking for the pod of which this is a copy: %w", err)
		}
		if err := election.Recover(pod, others.Items); err != nil {
			return err
		}
	}
	if err := election.Elect(pod, o.Profiles, o.Injections.Find(pod)...); err != nil {
		return err
	}
	if err := cmp.Or(group.Check(pod), o.chooseHosts(ctx, pod)); err != nil {
		return err
	}
	if !again {
		tracing.Admit(&pod.ObjectMeta, namespace, began)
	}
	return nil
}

// surelyFits is the size of a request below which no translation can make the pod too large.
const surelyFits = sizes.Template / 32

func checkSize(pod *corev1.Pod) error {
	template, err := translate.Template(pod)
	if err == nil {
		_, err = translate.Encode(template)
	}
	return err
}

func (o Options) chooseHosts(ctx context.Context, pod *corev1.Pod) error {
	var unread error
	// A pod may name one node thousands of times.
	virtual := map[string]bool{}
	err := election.ChooseHosts(pod, func(name string) bool {
		if known, asked := virtual[name]; asked {
			return known
		}
		node, err := o.Client.Nodes().Get(ctx, name, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			unread = fmt.Errorf("finding out whether %s is a virtual node: %w", name, err)
		}
		virtual[name] = err == nil && metav1.HasLabel(node.ObjectMeta, v1alpha1.VirtualNodeLabel)
		return virtual[name]
	})
	return cmp.Or(err, unread)
}
