package serving

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func service(f *fixture.Fixture, name, annotations, spec string) *corev1.Service {
	f.Helper()
	f.Apply(f.Source, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {selector: {app: %[1]s}, ports: [{name: http, port: 80}], %[3]s}}`, name, annotations, spec))
	created := &corev1.Service{ObjectMeta: f.Meta(name)}
	f.Must(f.Reload(f.Source, created))
	return created
}

// awaitShares waits until a Service has so many ready endpoints for each target's entry.
func awaitShares(f *fixture.Fixture, name string, inOne, inTwo int) {
	f.Helper()
	f.Eventually("the traffic is shared by Ready replicas", func() error {
		var list discoveryv1.EndpointSliceList
		f.Must(f.Source.Client.List(f.Ctx, &list, client.InNamespace(f.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: name}))
		shares := map[string]int{}
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					shares[slice.Labels[v1alpha1.SourceNodeLabel]]++
				}
			}
		}
		return fixture.Want(shares[fixture.NodeOf(one)] == inOne && shares[fixture.NodeOf(two)] == inTwo && shares[""] == 0, "the shares are %v, want %d and %d", shares, inOne, inTwo)
	})
}

func awaitAddresses(f *fixture.Fixture, cluster *lab.Cluster, name, want string) {
	f.Helper()
	awaitOutput(f, cluster, want, "get", "endpointslices", "--selector", discoveryv1.LabelServiceName+"="+name, "--output", "jsonpath={..addresses[*]}")
}

func runLocal(f *fixture.Fixture, app string) *corev1.Pod {
	f.Helper()
	local := f.Submit("local-"+app, fixture.NotElected, fixture.Labelled("app", app))
	f.Await(f.Source, local, "is Ready", func() error { return fixture.Want(fixture.Ready(local), "not yet") })
	return local
}

func TestSeparateNetworksPodsAreNotListed(t *testing.T) {
	f := fixture.Alone(t)
	service(f, "web", "", "")
	local, near, far := runLocal(f, "web"), runWeb(f, "near", one), runWeb(f, "far", two)
	awaitAddresses(f, f.Source, "web", local.Status.PodIP+" "+near.Status.PodIP+" "+far.Status.PodIP)
	f.EditTarget(two, func(target *v1alpha1.ClusterTarget) { target.Spec.PodNetwork = v1alpha1.PodNetworkSeparate })
	awaitAddresses(f, f.Source, "web", local.Status.PodIP+" "+near.Status.PodIP)
	awaitAddresses(f, two, "web", far.Status.PodIP)

	t.Log("An offered Service needs a way in from there")
	runLocal(f, "db")
	db := service(f, "db", "outrigger.dev/offer: 'true'", "")
	f.AwaitEvent(db, "NotOffered", "target-2", "NodePort or LoadBalancer")
}

func TestOverlappingPodRangesCountAsSeparate(t *testing.T) {
	// A range is remembered for good, so this has a lab of its own.
	l := fixture.Start(t, lab.Options{Targets: 2})
	f, one, two := fixture.New(t, l), l.Targets[0], l.Targets[1]
	service(f, "web", "", "")
	near, far := runWeb(f, "near", one), runWeb(f, "far", two)
	for _, cluster := range []*lab.Cluster{f.Source, two} {
		f.Create(cluster, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "overlay"}, Spec: corev1.NodeSpec{PodCIDRs: []string{"10.244.0.0/24"}}})
	}
	awaitAddresses(f, f.Source, "web", near.Status.PodIP)
	f.Eventually("the target says so", func() error {
		return fixture.Contains(fmt.Sprint(meta.FindStatusCondition(f.ClusterTarget(two).Status.Conditions, v1alpha1.ConditionPodRangesOverlap)), "the source has pods in 10.244.0.0/24 too")
	})
	f.Eventually("it has an event", func() error {
		return fixture.Contains(f.Kubectl("get", "events", "--all-namespaces", "--field-selector", "reason=PodRangesOverlap"), "target-2")
	})
	f.EditTarget(two, func(target *v1alpha1.ClusterTarget) { target.Spec.PodNetwork = v1alpha1.PodNetworkShared })
	awaitAddresses(f, f.Source, "web", near.Status.PodIP+" "+far.Status.PodIP)
}

func entriesIn(f *fixture.Fixture, target *lab.Cluster) (entries []corev1.Service) {
	f.Helper()
	var list corev1.ServiceList
	f.Must(target.Client.List(f.Ctx, &list, client.InNamespace(f.Namespace)))
	for _, s := range list.Items {
		if s.Spec.Type != corev1.ServiceTypeClusterIP {
			entries = append(entries, s)
		}
	}
	return entries
}

func awaitEntries(f *fixture.Fixture, target *lab.Cluster, count int) (entries []corev1.Service) {
	f.Helper()
	f.Eventually(target.Name+" has its entries", func() error {
		entries = entriesIn(f, target)
		return fixture.Want(len(entries) == count, "it has %d, want %d", len(entries), count)
	})
	return entries
}

func TestExposedServiceSharesTrafficByReadyReplicas(t *testing.T) {
	f := fixture.Alone(t)
	service(f, "web", "outrigger.dev/expose: ''", "")
	runWeb(f, "a", one)
	runWeb(f, "b", one)
	last := runWeb(f, "c", two)
	awaitShares(f, "web", 2, 1)
	entry := awaitEntries(f, two, 1)[0]
	awaitOutput(f, f.Source, fmt.Sprint("http ", entry.Spec.Ports[0].NodePort, " ", last.Status.HostIP), "get", "endpointslices",
		"--selector", v1alpha1.SourceNodeLabel+"="+fixture.NodeOf(two), "--output", "jsonpath={..ports[*].name} {..ports[*].port} {..addresses[*]}")

	t.Log("A target that is out of contact drops out, and a new leader leaves it so")
	heal := f.Cut(two)
	awaitShares(f, "web", 2, 0)
	f.Kill(f.Source, lab.Proxy)()
	runWeb(f, "d", one)
	awaitShares(f, "web", 3, 0)
	heal()
	awaitShares(f, "web", 3, 1)

	f.Delete(f.Source, last)
	awaitShares(f, "web", 3, 0)
	awaitEntries(f, two, 0)
	f.Kubectl("annotate", "service", "web", v1alpha1.ExposeAnnotation+"-")
	awaitEntries(f, one, 0)
	awaitOutput(f, f.Source, "", "get", "endpointslices", "--selector", v1alpha1.SourceNodeLabel, "--output", "name")
}

func TestReplicaIsNotReadyUntilItsLoadBalancerIs(t *testing.T) {
	f := fixture.Parallel(t)
	service(f, "web", "outrigger.dev/expose: LoadBalancer", "")
	pod := f.Submit("web", fixture.OnlyIn(one), fixture.Labelled("app", "web"))
	f.Await(f.Source, pod, "says why it is not Ready", func() error {
		return fixture.Contains(fmt.Sprint(pod.Status.Conditions), "EntryPending", "the entry of Service web")
	})
	entry := &awaitEntries(f, one, 1)[0]
	entry.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.77"}}
	f.Must(one.Client.Status().Update(f.Ctx, entry))
	awaitShares(f, "web", 1, 0)
	awaitAddresses(f, f.Source, "web", "192.0.2.77")

	t.Log("Nor is it once that has lost its address")
	entry.Status.LoadBalancer.Ingress = nil
	f.Must(one.Client.Status().Update(f.Ctx, entry))
	f.Await(f.Source, pod, "is not Ready", func() error { return fixture.Contains(fmt.Sprint(pod.Status.Conditions), "EntryPending") })
}

func TestServiceThatIsExposedLaterKeepsItsEndpointsMeanwhile(t *testing.T) {
	f := fixture.Parallel(t)
	service(f, "web", "", "")
	pod := runWeb(f, "web", one)
	service(f, "web", "outrigger.dev/expose: LoadBalancer", "")
	entry := &awaitEntries(f, one, 1)[0]
	later := f.Submit("later", fixture.OnlyIn(one), fixture.Labelled("app", "web"))
	f.Await(f.Source, later, "waits for the entry", func() error { return fixture.Contains(fmt.Sprint(later.Status.Conditions), "EntryPending") })
	awaitAddresses(f, f.Source, "web", pod.Status.PodIP)
	entry.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.78"}}
	f.Must(one.Client.Status().Update(f.Ctx, entry))
	awaitAddresses(f, f.Source, "web", "192.0.2.78 192.0.2.78")
}

func TestPodPassesOverATargetThatWouldRefuseItsEntry(t *testing.T) {
	f := fixture.Parallel(t)
	f.Apply(one, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: ports}, spec: {hard: {services.nodeports: 0}}}`)
	awaitOutput(f, one, "0", "get", "resourcequotas", "--output", `jsonpath={..status.used.services\.nodeports}`)
	service(f, "web", "outrigger.dev/expose: NodePort", "")
	f.AwaitMessage(f.Submit("web", fixture.OnlyIn(one), fixture.Labelled("app", "web")), "Service web can have no entry there", "services.nodeports")
}

func TestOfferedNameNeverLeadsToAnothersService(t *testing.T) {
	f := fixture.Parallel(t)
	f.Apply(one, `{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}, ports: [{name: http, port: 80}]}}`)
	service(f, "db", "outrigger.dev/offer: 'true'", "")
	pod := f.Submit("web", fixture.OnlyIn(one))
	f.AwaitMessage(pod, "another Service named", "outrigger.dev/per-cluster")
	service(f, "db", "outrigger.dev/offer: 'true', outrigger.dev/per-cluster: 'true'", "")
	f.AwaitRunningIn(pod, one)
}

func TestOfferedServiceLeadsToTheSourceUntilAReplicaThereIsReady(t *testing.T) {
	f := fixture.Parallel(t)
	local := runLocal(f, "db")
	service(f, "db", "outrigger.dev/offer: 'true'", "")
	replica := f.Submit("db", fixture.OnlyIn(one), fixture.Labelled("app", "db"), f.NeedsDevice())
	f.AwaitCandidate(replica)
	awaitAddresses(f, one, "db", local.Status.PodIP)
	f.AddDevices(one, 1)
	f.AwaitRunningIn(replica, one)
	awaitAddresses(f, one, "db", f.Delegate(replica, one).Status.PodIP)
}

func TestEntryIsPrivateOrThePodGoesElsewhere(t *testing.T) {
	f := fixture.Alone(t)
	node := f.AddDevices(one, 1)
	f.Must(one.Client.Status().Patch(f.Ctx, node, client.RawPatch("application/merge-patch+json", []byte(`{"status": {"addresses": [{"type": "ExternalIP", "address": "203.0.113.5"}]}}`))))
	awaitOutput(f, one, "true", "get", "clustersummaries", "--output", "jsonpath={..publicNodes}")
	web := service(f, "web", "outrigger.dev/expose: 'true'", "")
	pod := f.Submit("web", fixture.OnlyIn(one), fixture.Labelled("app", "web"))
	f.AwaitMessage(pod, "Service web can have no entry there", "may be open to anyone")
	service(f, "web", "outrigger.dev/expose: NodePort", "")
	awaitShares(f, "web", 1, 0)

	service(f, "web", "outrigger.dev/expose: pubic", "")
	f.AwaitEvent(web, "NotExposed", `"pubic": write true, NodePort`)
	awaitEntries(f, one, 0)
}

func TestServiceExportFollowsItsService(t *testing.T) {
	f := fixture.Alone(t)
	f.ServeKind(f.Source, copies.ServiceExports.GroupVersionKind())
	f.ServeKind(one, copies.ServiceExports.GroupVersionKind())
	f.Kill(f.Source, lab.Proxy)() // Its watch would come to the new kind only within a minute.
	f.AwaitFleet()
	f.Apply(one, `{apiVersion: v1, kind: Service, metadata: {name: theirs}, spec: {selector: {app: theirs}, ports: [{port: 80}]}}`)
	f.Apply(f.Source, `{apiVersion: v1, kind: Service, metadata: {name: theirs}, spec: {selector: {app: web}, ports: [{port: 80}]}}`)
	service(f, "web", "", "")
	near, far := runWeb(f, "near", one), runWeb(f, "far", two)
	for _, name := range []string{"theirs", "web"} {
		f.Apply(f.Source, `{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceExport, metadata: {name: `+name+`}}`)
	}
	f.AwaitEvent(near, "NotPublished", "ServiceExport theirs", "its Service has not followed")
	awaitOutput(f, one, "web", "get", "serviceexports", "--output", "jsonpath={..metadata.name}")
	f.AwaitEvent(far, "NotCopied", "ServiceExport web")
	f.Delete(f.Source, near)
	awaitOutput(f, one, "", "get", "serviceexports", "--output", "name")
}

func TestDelegateFindsAnOfferedServiceByItsName(t *testing.T) {
	f := fixture.Parallel(t)
	data := fixture.New(t, f.Lab)
	db, registry := runLocal(f, "db"), runLocal(data, "registry")
	service(f, "db", "outrigger.dev/offer: 'true'", "")
	service(f, "private", "", "")
	service(data, "registry", "outrigger.dev/offer: "+f.Namespace, "")
	service(data, "theirs", "outrigger.dev/offer: 'true'", "")
	pod := runWeb(f, "web", one)
	awaitOutput(f, one, "service/db", "get", "services", "--output", "name")
	awaitOutput(data, one, "service/registry", "get", "services", "--output", "name")
	awaitAddresses(f, one, "db", db.Status.PodIP)
	awaitAddresses(data, one, "registry", registry.Status.PodIP)

	balanced := service(f, "db", "outrigger.dev/offer: 'true'", "type: LoadBalancer")
	balanced.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.80"}}
	f.Must(f.Source.Client.Status().Update(f.Ctx, balanced))
	awaitAddresses(f, one, "db", "192.0.2.80")
	balanced.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "db.example.com"}}
	f.Must(f.Source.Client.Status().Update(f.Ctx, balanced))
	awaitOutput(f, one, "db.example.com", "get", "services", "--output", "jsonpath={..externalName}")
	awaitAddresses(f, one, "db", "")

	f.Delete(f.Source, pod)
	awaitOutput(f, one, "", "get", "services", "--output", "name")
	awaitOutput(data, one, "", "get", "services", "--output", "name")
}
