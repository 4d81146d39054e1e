package webhook

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"outrigger.dev/outrigger/proxy/admission/election"
)

func TestAdmit(t *testing.T) {
	const optedIn = `"metadata": {"annotations": {"outrigger.dev/elect": ""}, "future": 1}`
	for _, tc := range []struct {
		name      string
		operation admissionv1.Operation
		pod       string
		patch     []string
		refusal   string
	}{
		{name: "the patch leaves alone the fields that we do not know", operation: admissionv1.Create,
			pod:   `{` + optedIn + `, "spec": {"future": 1, "schedulerName": "default-scheduler", "containers": [{"name": "a", "future": 1}]}}`,
			patch: []string{"add /metadata/annotations/outrigger.dev~1elected", "add /spec/nodeSelector", "add /spec/tolerations", "replace /spec/schedulerName"}},
		{name: "a pod that did not opt in is untouched", operation: admissionv1.Create, pod: `{"spec": {}}`},
		{name: "so is one that exists", operation: admissionv1.Update, pod: `{` + optedIn + `}`},
		{name: "a bad annotation is refused with the cause", operation: admissionv1.Create,
			pod: `{"metadata": {"annotations": {"outrigger.dev/elect": "", "outrigger.dev/profile": "x"}}}`, refusal: `there is no profile "x"`},
		{name: "so is what is not a pod", operation: admissionv1.Create, pod: `[]`, refusal: "cannot unmarshal"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var request admission.Request
			request.Operation, request.Object.Raw = tc.operation, []byte(tc.pod)
			response := Options{Profiles: []string{"proxy"}}.electing(election.Wanted)(t.Context(), request)
			if response.Allowed != (tc.refusal == "") || !response.Allowed && !strings.Contains(response.Result.Message, tc.refusal) {
				t.Fatalf("got the result %v, want the refusal %q", response.Result, tc.refusal)
			}
			var patch []string
			for _, operation := range response.Patches {
				patch = append(patch, operation.Operation+" "+operation.Path)
			}
			slices.Sort(patch)
			if diff := cmp.Diff(tc.patch, patch); diff != "" {
				t.Errorf("patch (-want +got):\n%s", diff)
			}
		})
	}
}
