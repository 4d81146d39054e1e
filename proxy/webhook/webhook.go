// Package webhook is the admission webhook that turns opted-in pods into proxy pods.
package webhook

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	strictjson "sigs.k8s.io/json"

	"outrigger.dev/outrigger/internal/tracing"
	"outrigger.dev/outrigger/proxy/election"
	"outrigger.dev/outrigger/proxy/translate"
	"outrigger.dev/outrigger/proxy/volume"
)

// Where the API server sends pods, and the claims of their generic ephemeral volumes.
const (
	Path          = "/elect"
	EphemeralPath = "/ephemeral"
)

// New returns the webhook for a scheduler with the given profiles. Its
// configuration selects the namespaces, so it needs nothing from the cluster.
func New(profiles []string) *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		return admit(request, profiles)
	})}
}

func admit(request admission.Request, profiles []string) admission.Response {
	pod, began := &corev1.Pod{}, time.Now()
	unknown, err := strictjson.UnmarshalStrict(request.Object.Raw, pod, strictjson.DisallowUnknownFields)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if request.Operation != admissionv1.Create || !election.Wanted(pod) {
		return admission.Allowed("")
	}
	// These are most of a pod, and an election has nothing to do with them.
	initContainers, containers := pod.Spec.InitContainers, pod.Spec.Containers
	pod.ManagedFields, pod.Spec.InitContainers, pod.Spec.Containers = nil, nil, nil
	// The patch is taken between two of our own encodings. Against the request, it
	// would remove any field that a newer API server knows and we do not.
	before, err := json.Marshal(pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	again := election.Elected(pod)
	if err := election.Elect(pod, profiles); err != nil {
		return admission.Denied(err.Error())
	}
	if !again {
		tracing.Admit(&pod.ObjectMeta, request.Namespace, began)
	}
	after, err := json.Marshal(pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	pod.Spec.InitContainers, pod.Spec.Containers = initContainers, containers
	template, err := translate.Template(pod)
	if err == nil {
		_, err = translate.Encode(template)
	}
	if err != nil {
		return admission.Denied(err.Error())
	}
	response := admission.PatchResponseFromRaw(before, after)
	// Not a denial: a newer API server may give every pod such a field by default.
	for _, field := range unknown {
		response = response.WithWarnings(field.Error() + ": it is newer than this Outrigger, and will not reach the target")
	}
	return response
}

// NewEphemeral returns the webhook that keeps the source from provisioning a proxy pod's generic
// ephemeral volumes. The delegate gets its own.
func NewEphemeral() *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Patched("", ctrlwebhook.JSONPatchOp{Operation: "add", Path: "/spec/volumeName", Value: volume.NoVolume})
	})}
}
