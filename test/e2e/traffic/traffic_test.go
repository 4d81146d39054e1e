// Package traffic sends real requests from a source to replicas in two targets. Each cluster has a node with a real kubelet
// and kube-proxy, on a machine of its own, and all have the same pod range. `make e2e-containers` runs it.
package traffic

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var nodes = map[*lab.Cluster]*realnode.Node{}

func TestMain(m *testing.M) {
	realnode.Isolate()
	fixture.Main(m, lab.Options{Targets: 2}, func(l *lab.Lab) {
		for _, cluster := range l.Clusters() {
			var err error
			if nodes[cluster], err = realnode.AddWith(context.Background(), cluster, realnode.Options{Apart: true}); err != nil {
				fmt.Fprintln(os.Stderr, "adding a real node:", err)
				os.Exit(1)
			}
		}
	})
}

// serves makes a pod answer with its version and its node. As any server must, it goes on for a while after it is told to stop.
func serves(f *fixture.Fixture, version string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		f.Spec(`containers: [{name: main, env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}],
  readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}, lifecycle: {preStop: {sleep: {seconds: 5}}}}]`)(pod)
		realnode.Shell("echo " + version + "@$NODE > /tmp/index.html; exec httpd -f -p 8080 -h /tmp")(pod)
		pod.Spec.TerminationGracePeriodSeconds = new(int64(6))
	}
}

// calls makes a pod request a Service without end, on a new connection each time, and print each answer.
func calls(address string) fixture.PodOption {
	return realnode.Shell("while true; do timeout 20 wget -q -O - http://" + address + " || echo failed; sleep 0.05; done")
}

func createService(f *fixture.Fixture, name, annotation, serviceType string) *corev1.Service {
	f.Helper()
	f.Apply(f.Source, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s: "true"}},
  spec: {type: %s, selector: {app: %[1]s}, ports: [{port: 80, targetPort: 8080}]}}`, name, annotation, serviceType))
	service := &corev1.Service{ObjectMeta: f.Meta(name)}
	f.Must(f.Reload(f.Source, service))
	return service
}

func answers(f *fixture.Fixture, caller *corev1.Pod) []string {
	out, _ := f.Try("kubectl", "--namespace", f.Namespace, "logs", caller.Name) // It has none until it has started.
	return strings.Split(strings.TrimSpace(out), "\n")
}

// awaitAnswers waits until a caller's latest requests got just these answers, and returns how many it has made.
func awaitAnswers(f *fixture.Fixture, caller *corev1.Pod, want ...string) (requests int) {
	f.Helper()
	f.Eventually(fmt.Sprint("the answers come from ", want), func() error {
		all := answers(f, caller)
		requests = len(all)
		latest := slices.Compact(slices.Sorted(slices.Values(all[max(0, requests-60):])))
		return fixture.Want(requests >= 60 && slices.Equal(latest, want), "they are %q", latest)
	})
	return requests
}

func TestNoRequestFailsThroughARolloutAndADrain(t *testing.T) {
	f := fixture.Alone(t)
	one, two := nodes[f.Targets[0]], nodes[f.Targets[1]]
	f.Apply(f.Source, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}`)
	service := createService(f, "web", v1alpha1.ExposeAnnotation, "ClusterIP")
	f.Apply(f.Source, `{apiVersion: outrigger.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: web}, spec: {
  podSelector: {matchLabels: {app: web}}, matchLabelKeys: [pod-template-hash], tiers: [
    {name: one, weight: 1, targetSelector: {matchLabels: {outrigger.dev/target: target-1}}},
    {name: two, weight: 1, targetSelector: {matchLabels: {outrigger.dev/target: target-2}}}]}}`)
	for _, target := range f.Targets {
		f.Eventually("the source knows the real node", func() error {
			return fixture.Want(f.VirtualNode(target).Status.Allocatable.Cpu().Value() > 2*lab.CPU.Resources.Cpu().Value(), "not yet")
		})
	}
	template, selector := f.Template("web", serves(f, "v1"))
	web := &appsv1.Deployment{ObjectMeta: f.Meta("web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(4)), Selector: selector, Template: template}}
	f.Create(f.Source, web)
	f.AwaitRollout(web)
	caller := f.Submit("caller", fixture.NotElected, calls(service.Spec.ClusterIP))
	before := awaitAnswers(f, caller, "v1@"+one.Name, "v1@"+two.Name)

	f.Edit(f.Source, web, func() { web.Spec.Template, _ = f.Template("web", serves(f, "v2")) })
	f.AwaitRollout(web)
	awaitAnswers(f, caller, "v2@"+one.Name, "v2@"+two.Name)

	f.Kubectl("--context", one.Cluster.Name, "drain", one.Name, "--timeout=3m")
	t.Cleanup(func() { f.Kubectl("--context", one.Cluster.Name, "uncordon", one.Name) })
	f.AwaitRollout(web)
	awaitAnswers(f, caller, "v2@"+two.Name)

	counts := map[string]int{}
	for _, answer := range answers(f, caller)[before:] {
		counts[answer]++
	}
	t.Log(counts)
	if got := slices.Sorted(maps.Keys(counts)); slices.ContainsFunc(got, func(answer string) bool { return !strings.HasPrefix(answer, "v") }) {
		t.Errorf("some requests failed: %v", counts)
	}
	if !meta.IsStatusConditionTrue(f.ClusterTarget(two.Cluster).Status.Conditions, v1alpha1.ConditionPodRangesOverlap) {
		t.Error("the target does not say that its pod range is in use elsewhere")
	}
}

func TestDelegateCallsAnOfferedService(t *testing.T) {
	f := fixture.Alone(t)
	target := f.Targets[1]
	service := createService(f, "registry", v1alpha1.OfferAnnotation, "NodePort")
	f.Submit("registry", fixture.NotElected, fixture.Labelled("app", "registry"), serves(f, "v1"))
	// The lab has no DNS. The kubelet gives a container the address of each Service that is there when it starts.
	caller := f.Submit("caller", fixture.OnlyIn(target), calls("$REGISTRY_SERVICE_HOST"))
	awaitAnswers(f, caller, "v1@"+nodes[f.Source].Name)
	f.Delete(f.Source, caller)
	f.AwaitGone(target, service)
}
