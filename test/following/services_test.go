package following

import (
	"cmp"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const published = "outrigger.dev/publish: 'true', "

// web creates a Service that selects app=web, and returns it.
func web(f *fixture.Fixture, name, serviceType, annotations string) *corev1.Service {
	f.Helper()
	f.Apply(f.Source, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {type: %s, selector: {app: web}, ports: [{port: 80}]}}`, name, annotations, serviceType))
	service := &corev1.Service{ObjectMeta: f.Meta(name)}
	f.Must(f.Reload(f.Source, service))
	return service
}

func runWeb(f *fixture.Fixture, name string, options ...fixture.PodOption) *corev1.Pod {
	f.Helper()
	pod := f.Submit(name, append(options, fixture.OnlyIn(one), fixture.Labelled("app", "web"))...)
	f.AwaitRunningIn(pod, one)
	return pod
}

func awaitType(f *fixture.Fixture, name string, want corev1.ServiceType) *corev1.Service {
	f.Helper()
	copied := &corev1.Service{ObjectMeta: f.Meta(name)}
	f.Await(one, copied, "is a "+string(want), func() error { return fixture.Want(copied.Spec.Type == want, "it is a %s", copied.Spec.Type) })
	return copied
}

func ingress(f *fixture.Fixture, name, annotations string) {
	f.Helper()
	f.Apply(f.Source, `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: `+name+`, annotations: {`+annotations+`}}, spec: {rules: [{http: {paths: [
  {path: /web, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}},
  {path: /admin, pathType: Prefix, backend: {service: {name: admin, port: {number: 80}}}}]}}]}}`)
}

func TestServicesFollowAndLeadOnlyToDelegates(t *testing.T) {
	f := fixture.Parallel(t)
	f.Apply(f.Source, `
{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {`+published+`}}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}], externalIPs: [192.0.2.9]}}
---
{apiVersion: v1, kind: Service, metadata: {name: workers}, spec: {clusterIP: None, selector: {app: web}}}
---
{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {selector: {app: other}, ports: [{port: 80}]}}
`)
	original := &corev1.Service{ObjectMeta: f.Meta("web")}
	f.Must(f.Reload(f.Source, original))
	// The target has given the same address and port to another, and has a pod with the same label.
	taken, theirs := original.DeepCopy(), f.Pod("theirs", fixture.NotElected, fixture.Labelled("app", "web"))
	taken.ObjectMeta, taken.Spec.ExternalIPs = f.Meta("taken"), nil
	f.Create(one, taken, theirs)
	f.Await(one, theirs, "is Ready", func() error { return fixture.Want(fixture.Ready(theirs), "not yet") })

	pod := runWeb(f, "pod", f.Spec("subdomain: workers"))
	awaitCopies(f, one, "service/web", "service/workers")
	f.Eventually("the delegate alone is an endpoint, under its pod's name", func() error {
		got := f.Kubectl("--context", one.Name, "get", "endpointslices", "--selector", "kubernetes.io/service-name=workers", "--output", "jsonpath={..hostname} {..targetRef.name}")
		return fixture.Want(got == pod.Name+" "+f.Delegate(pod, one).Name, "the endpoints are %q", got)
	})

	copied := awaitType(f, "web", corev1.ServiceTypeNodePort)
	before := copied.Spec.DeepCopy()
	f.Edit(f.Source, original, func() { original.Spec.Ports[0].Port = 8080 })
	f.Await(one, copied, "is current", func() error { return fixture.Want(copied.Spec.Ports[0].Port == 8080, "not yet") })
	if copied.Spec.ClusterIP != before.ClusterIP || copied.Spec.Ports[0].NodePort != before.Ports[0].NodePort || len(copied.Spec.ExternalIPs) > 0 {
		t.Errorf("the copy went from %+v to %+v", before, copied.Spec)
	}

	f.Edit(f.Source, pod, func() { pod.Labels["app"] = "other" })
	awaitCopies(f, one, "service/other", "service/web")
}

func TestOnlyItsOwnerPublishesACopy(t *testing.T) {
	f := fixture.Alone(t)
	public := web(f, "web", "LoadBalancer", published)
	web(f, "private", "LoadBalancer", "")
	web(f, "at-home", "LoadBalancer", published+"outrigger.dev/follow: 'false'")
	ingress(f, "public", published)
	ingress(f, "private", "")
	f.Apply(one, "{apiVersion: v1, kind: Service, metadata: {name: admin}, spec: {ports: [{port: 80}]}}")

	t.Log("A candidate buys no load balancer")
	f.AwaitCandidate(f.Submit("waits", fixture.OnlyIn(one), fixture.Labelled("app", "web"), f.NeedsDevice()))
	awaitCopies(f, one, "service/web", "service/private")
	awaitType(f, "web", corev1.ServiceTypeClusterIP)

	runWeb(f, "runs")
	awaitCopies(f, one, "service/web", "service/private", "ingress.networking.k8s.io/public")
	balancer := awaitType(f, "web", corev1.ServiceTypeLoadBalancer)
	awaitType(f, "private", corev1.ServiceTypeClusterIP)
	if got := f.Kubectl("--context", one.Name, "get", "ingress", "public", "--output", "jsonpath={..service.name}"); got != "web" {
		t.Errorf("the Ingress leads to %s", got)
	}

	t.Log("It outlasts its pods, and a leader")
	f.Clear()
	awaitCopies(f, one, "service/web", "ingress.networking.k8s.io/public")
	f.Kill(f.Source, lab.Proxy)()
	f.Edit(f.Source, public, func() { public.Spec.Ports[0].Port = 8080 })
	copied := balancer.DeepCopy()
	f.Await(one, copied, "is current", func() error { return fixture.Want(copied.Spec.Ports[0].Port == 8080, "not yet") })
	if copied.UID != balancer.UID || copied.Spec.Ports[0].NodePort != balancer.Spec.Ports[0].NodePort {
		t.Errorf("the load balancer went from %+v to %+v", balancer.Spec, copied.Spec)
	}

	t.Log("But not its original")
	f.Kubectl("delete", "ingress/public", "service/web")
	awaitCopies(f, one)
}

func TestATargetLimitsItsCopies(t *testing.T) {
	f := fixture.Alone(t)
	original := web(f, "web", "LoadBalancer", published+"team: ml, example.com/budget: large, argocd.argoproj.io/tracking-id: web, external-dns.alpha.kubernetes.io/hostname: example.com")
	ingress(f, "web", published)
	pod := runWeb(f, "pod")
	copied := awaitType(f, "web", corev1.ServiceTypeLoadBalancer)
	if got := copied.Annotations["outrigger.dev/copied-annotations"]; got != "example.com/budget,team" {
		t.Errorf("these annotations were copied: %s", got)
	}
	awaitCopies(f, one, "service/web", "ingress.networking.k8s.io/web")

	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Spec.Follow = v1alpha1.Follow{AllowPublishing: new(false), ExcludedKeys: []string{"example.com/*"}}
	})
	if copied = awaitType(f, "web", corev1.ServiceTypeClusterIP); copied.Annotations["example.com/budget"] != "" || copied.Annotations["team"] != "ml" {
		t.Errorf("the copy has the annotations %v", copied.Annotations)
	}
	awaitCopies(f, one, "service/web")
	f.AwaitEvent(original, "NotPublished", "target-1: Service web is not published there", "follow.allowPublishing")
	f.AwaitEvent(pod, "NotPublished", "Service web", "Ingress web")
	f.Clear()
}

func TestAnInternalLoadBalancerStaysInternal(t *testing.T) {
	f := fixture.Alone(t)
	original := web(f, "web", "LoadBalancer", published+"networking.gke.io/load-balancer-type: Internal")
	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Spec.Follow.ExcludedKeys = []string{"service.beta.kubernetes.io/*"}
	})
	runWeb(f, "pod")
	f.AwaitEvent(original, "NotPublished", "it is marked internal, by the annotation networking.gke.io/load-balancer-type")
	awaitType(f, "web", corev1.ServiceTypeClusterIP)

	t.Log("Once its nodes show that the target is on AWS")
	var nodes corev1.NodeList
	f.Must(one.Client.List(f.Ctx, &nodes))
	for _, node := range nodes.Items {
		f.Edit(one, &node, func() { node.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, "aws:///us-east-1a/"+node.Name) })
	}
	copied := awaitType(f, "web", corev1.ServiceTypeLoadBalancer)
	if copied.Annotations["service.beta.kubernetes.io/aws-load-balancer-scheme"] != "internal" || copied.Annotations["service.beta.kubernetes.io/aws-load-balancer-internal"] != "true" {
		t.Errorf("the copy has the annotations %v", copied.Annotations)
	}
}

func TestACopyIsNotMadeAgainToGetPastAPolicy(t *testing.T) {
	f := fixture.Parallel(t)
	original := web(f, "web", "ClusterIP", "")
	pod := runWeb(f, "pod")
	copied := awaitType(f, "web", corev1.ServiceTypeClusterIP)
	f.Refuse(one, "services", "object.metadata.?labels.team == oldObject.metadata.?labels.team", "label team is immutable")
	f.Eventually("the policy is in force", func() error {
		_, err := f.Try("kubectl", "label", "service", "web", "team=other", "--dry-run=server", "--context", one.Name, "--namespace", f.Namespace)
		return fixture.Want(err != nil, "not yet")
	})

	f.Edit(f.Source, original, func() { original.Labels = map[string]string{"team": "ml"} })
	f.AwaitEvent(pod, "NotCopied", "label team is immutable")
	if awaitType(f, "web", corev1.ServiceTypeClusterIP).UID != copied.UID {
		t.Error("the copy was replaced")
	}
}
