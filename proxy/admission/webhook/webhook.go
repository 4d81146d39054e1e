// Package webhook is the source's admission webhooks. Their configuration selects the namespaces
// and the pods, so that others are untouched while the proxy is down.
package webhook

import (
	"context"
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/injection"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/virtualnode/bystander"
)

// Options configure the webhooks.
type Options struct {
	// Profiles are the scheduler's.
	Profiles []string
	// Injections are what is known of other webhooks' work.
	Injections injection.Table
	// Client is needed only for a pod that is a copy of another, or names a virtual node.
	Client corev1client.CoreV1Interface
}

// Register adds the webhooks to a server, at the paths that the chart names.
func Register(server ctrlwebhook.Server, options Options) {
	for path, handler := range map[string]admission.HandlerFunc{
		"/elect":     options.electing(election.Wanted),
		"/elect-all": options.electing(election.Eligible),
		"/amend":     amend,
		"/keep-away": keepAway,
		"/ephemeral": leaveUnprovisioned,
	} {
		server.Register(path, &admission.Webhook{Handler: handler})
	}
}

// edit answers with the patch for a change of a pod, or with the change's error as a denial.
func edit(pod *corev1.Pod, change func() error) admission.Response {
	// The patch is taken between two of our own encodings. Against the request, it
	// would remove any field that a newer API server knows and we do not.
	encode := func() []byte {
		// These are most of a pod, and no webhook of ours changes them.
		outline := *pod
		outline.ManagedFields, outline.Spec.InitContainers, outline.Spec.Containers = nil, nil, nil
		encoded, _ := json.Marshal(&outline) // API types always encode.
		return encoded
	}
	before := encode()
	if err := change(); err != nil {
		return admission.Denied(err.Error())
	}
	return admission.PatchResponseFromRaw(before, encode())
}

// decode returns the pod of a request and, for an update, the stored one.
func decode(request admission.Request) (pod, old *corev1.Pod, err error) {
	pod = &corev1.Pod{}
	if err = json.Unmarshal(request.Object.Raw, pod); err == nil && request.Operation == admissionv1.Update {
		old = &corev1.Pod{}
		err = json.Unmarshal(request.OldObject.Raw, old)
	}
	return pod, old, err
}

func amend(_ context.Context, request admission.Request) admission.Response {
	pod, old, err := decode(request)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if old == nil || !election.Elected(old) {
		return admission.Allowed("")
	}
	return edit(pod, func() error { return election.Amend(old, pod) })
}

func keepAway(_ context.Context, request admission.Request) admission.Response {
	pod, old, err := decode(request)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	// An update gets the same edit as the creation did, or its manifest could not be applied again.
	if election.Elected(pod) || old != nil && !affinity.AvoidsVirtualNodes(&old.Spec) {
		return admission.Allowed("")
	}
	return edit(pod, func() error { bystander.KeepAway(pod); return nil })
}

// leaveUnprovisioned keeps the source from provisioning a proxy pod's generic ephemeral volumes.
// The delegate gets its own.
func leaveUnprovisioned(context.Context, admission.Request) admission.Response {
	return admission.Patched("", ctrlwebhook.JSONPatchOp{Operation: "add", Path: "/spec/volumeName", Value: volume.NoVolume})
}
