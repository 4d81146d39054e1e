package chart

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"outrigger.dev/outrigger/internal/certs"
	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/grants"
	"outrigger.dev/outrigger/target/summary"
	"outrigger.dev/outrigger/test/lab"
)

// namespace is not the usual one, so that nothing can assume it.
const namespace = "ops"

// TestInstall installs the chart with Helm itself, which the lab does not. The
// controllers that write to the chart's objects run here, under its ServiceAccounts.
func TestInstall(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	l, err := lab.Start(t.Context(), lab.Options{Dir: t.TempDir(), Targets: 1, SkipProduct: true})
	must(t, err)
	t.Cleanup(l.Stop)
	source, target := l.Source, l.Targets[0]

	install := func(t *testing.T, c *lab.Cluster, values string) {
		mustHelm(t, "upgrade", "--install", "rel", chartDir, "--namespace", namespace, "--set", values,
			"--kubeconfig", l.Kubeconfig, "--kube-context", c.Name)
	}
	for _, c := range l.Clusters() {
		createNamespace(t, c, namespace, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	}
	// These start before the objects that they need, and before their permissions.
	keepers := make([]*certs.Keeper, 3)
	for i := range keepers {
		run(t, source, "outrigger-proxy", func(mgr ctrl.Manager) (err error) {
			keepers[i], err = certs.Setup(mgr, certs.Options{Namespace: namespace, Webhook: names.ProxyWebhook})
			return err
		})
	}
	install(t, source, "target.enabled=false")
	install(t, target, "source.enabled=false")
	run(t, target, "outrigger-agent", func(mgr ctrl.Manager) error {
		// No pod counts here, so the scale is given an empty list.
		scale := &summary.Scale{}
		scale.Restart()
		scale.Complete()
		_, err := summary.Setup(mgr, scale, &optional.Cache[elasticquota.ElasticQuota]{}, summary.NewDevices(optional.Cluster{}), summary.Options{ClusterID: "id", KubernetesVersion: "v1"})
		return errors.Join(err, grants.Setup(mgr, &grants.Gate{ClusterID: "id", Namespace: namespace}))
	})

	t.Run("pods pass restricted Pod Security", func(t *testing.T) {
		for name, c := range map[string]*lab.Cluster{"outrigger-proxy": source, "outrigger-agent": target} {
			eventuallyObject(t, c, namespace, name, func(d *appsv1.Deployment) bool { return d.Status.Replicas == 2 })
		}
	})
	t.Run("the webhook is called for opted-in pods only", func(t *testing.T) { testWebhookScope(t, source) })
	t.Run("certificate", func(t *testing.T) { testCertificate(t, source, keepers) })
	t.Run("summary", func(t *testing.T) { testSummary(t, target) })
	t.Run("grants", func(t *testing.T) { testGrants(t, target) })
	t.Run("the agent asks for nodes only under its own names", func(t *testing.T) { testProvisioningNames(t, target) })
	t.Run("join", func(t *testing.T) { testJoin(t, source, target) })

	t.Run("an upgrade keeps what the programs wrote", func(t *testing.T) {
		written := func() []any {
			return []any{webhookSecret(t, source).Data, caBundles(t, source), clusterSubjects(t, target)}
		}
		before := written()
		install(t, source, "target.enabled=false,source.replicas=1")
		install(t, target, "source.enabled=false,target.replicas=1")
		expect(t, "the Secret, CA bundles and subjects", before, written())
	})
}

// testWebhookScope relies on there being no proxy to answer.
func testWebhookScope(t *testing.T, c *lab.Cluster) {
	const admiralty = "multicluster-scheduler"
	for name, tc := range map[string]struct {
		labels  map[string]string
		webhook string
	}{
		"plain":     {},
		"ours":      {map[string]string{v1alpha1.EnabledLabel: "true"}, `"elect.outrigger.dev"`},
		"admiralty": {map[string]string{admiralty: "enabled"}, `"admiralty.elect.outrigger.dev"`},
		"both":      {map[string]string{admiralty: "enabled", v1alpha1.EnabledLabel: "true"}, `"elect.outrigger.dev"`},
	} {
		createNamespace(t, c, name, tc.labels)
		eventuallyObject(t, c, name, "default", func(*corev1.ServiceAccount) bool { return true })
		for _, annotation := range []string{"", "other", v1alpha1.ElectAnnotation, "multicluster.admiralty.io/elect"} {
			pod := newPod(name)
			if annotation != "" {
				pod.Annotations = map[string]string{annotation: ""}
			}
			want := ""
			if strings.HasSuffix(annotation, "/elect") {
				want = tc.webhook
			}
			expectError(t, c.Client.Create(t.Context(), pod, client.DryRunAll), want)
		}
	}
}

func testSummary(t *testing.T, c *lab.Cluster) {
	await := func(holds func(v1alpha1.ClusterSummaryStatus) bool) *v1alpha1.ClusterSummary {
		t.Helper()
		return eventuallyObject(t, c, "", v1alpha1.ClusterSummaryName, func(s *v1alpha1.ClusterSummary) bool { return holds(s.Status) })
	}
	must(t, c.AddNode(t.Context(), "gpu", lab.GPU))
	await(func(s v1alpha1.ClusterSummaryStatus) bool { return s.Nodes == 3 && len(s.Pools) == 2 })

	must(t, c.Client.Delete(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}))
	remembers := func(s v1alpha1.ClusterSummaryStatus) bool { return len(s.Pools) == 2 && s.Pools[1].EmptySince != nil }
	must(t, c.Client.Delete(t.Context(), await(remembers)))
	recreated := await(remembers)

	time.Sleep(2500 * time.Millisecond)
	expect(t, "the version of an idle cluster's summary", recreated.ResourceVersion, await(remembers).ResourceVersion)
}

// run runs a manager as one of the chart's ServiceAccounts until the test ends.
func run(t *testing.T, c *lab.Cluster, account string, setup func(ctrl.Manager) error) {
	t.Helper()
	mgr, err := ctrl.NewManager(as(c, "system:serviceaccount:"+namespace+":"+account), ctrl.Options{
		Scheme:     c.Client.Scheme(),
		Cache:      cache.Options{ByObject: summary.CacheLimits()},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	must(t, setup(mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
}

func as(c *lab.Cluster, user string) *rest.Config {
	impersonating := rest.CopyConfig(c.Config)
	impersonating.Impersonate.UserName = user
	return impersonating
}

func createNamespace(t *testing.T, c *lab.Cluster, name string, labels map[string]string) {
	t.Helper()
	must(t, c.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}))
}

func newPod(namespace string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pod"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/app"}}},
	}
}

// expectError checks that err holds want, or is nil if want is empty.
func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(t.Context()); err != nil; err = check(t.Context()) {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func eventuallyObject[T any, P interface {
	*T
	client.Object
}](t *testing.T, c *lab.Cluster, namespace, name string, holds func(P) bool) (object P) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		object = new(T)
		if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil || holds(object) {
			return err
		}
		return fmt.Errorf("%T %s is not as expected", object, name)
	})
	return object
}
