package containers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
)

func TestKubeletWarningsShowInDescribe(t *testing.T) {
	for _, tc := range []struct{ reason, container, message string }{
		{"ErrImageNeverPull", "image: lab.outrigger.dev/missing:1", `Container image "lab.outrigger.dev/missing:1" is not present`},
		{"Unhealthy", "readinessProbe: {exec: {command: [sh, -c, 'echo too cold; exit 1']}, periodSeconds: 2, timeoutSeconds: 30}", "Readiness probe failed: too cold"},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			f := parallel(t)
			pod := f.Submit("ailing", realnode.Shell("sleep infinity"), container(f, tc.container))
			f.Eventually("the proxy pod has the event", func() error {
				var events corev1.EventList
				f.Must(f.Source.Client.List(f.Ctx, &events, client.InNamespace(f.Namespace), client.MatchingFields{"reason": tc.reason, "type": corev1.EventTypeWarning}))
				return fixture.Want(len(events.Items) > 0, "it has none")
			})
			f.Must(fixture.Contains(kubectl{f: f}.run("describe", "pod", pod.Name), tc.reason, target.Name+": "+tc.message))
		})
	}
}
