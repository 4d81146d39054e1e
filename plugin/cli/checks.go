package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/internal/version"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/plugin/join"
	"outrigger.dev/outrigger/proxy/admission/election"
)

const (
	// The Kubernetes releases that are supported, by minor version.
	oldestMinor, newestMinor = 30, 37
	// maxSkew is well within the minute that the proxy allows for an agent's clock.
	maxSkew    = 30 * time.Second
	upgradeFix = "run `helm upgrade` there, which restores the chart's objects"
)

var errNotInstalled = errors.New("install the chart")

// installedIn returns the namespace of one of the chart's programs.
func (c *Cluster) installedIn(ctx context.Context, program string) (string, error) {
	switch release, err := join.FindRelease(ctx, c, program); {
	case err != nil:
		return "", err
	case release == nil:
		return "", fmt.Errorf("there is no ClusterRoleBinding %s: %w", program, errNotInstalled)
	default:
		return release.Namespace, nil
	}
}

func (c *Cluster) checkSource(ctx context.Context, namespace string) []Check {
	needs := []string{
		"watch pods", "update pods/status", "create pods/binding", "create nodes", "patch nodes/status", "watch secrets", "watch configmaps",
		"watch clustertargets.outrigger.dev", "create subjectaccessreviews.authorization.k8s.io",
	}
	// This plugin also checks a source before its upgrade, whose proxy needs neither.
	if _, err := c.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind("FleetSummary").GroupKind()); err == nil {
		needs = append(needs, "watch clusterplacementpolicies.outrigger.dev", "update fleetsummaries.outrigger.dev")
	}
	return []Check{
		c.checkLeader(ctx, namespace).named("proxy"),
		c.checkWebhook(ctx).named("webhook"),
		c.checkCertificate(ctx, namespace).named("certificate"),
		c.checkPermissions(ctx, "system:serviceaccount:"+namespace+":"+names.Proxy, "", upgradeFix, needs...).named("permissions"),
		c.checkRelease().named("Kubernetes"),
	}
}

// leading reports whether a program holds its lease, by the cluster's own clock.
func (c *Cluster) leading(ctx context.Context, namespace, program string) (holder string, err error) {
	var lease coordinationv1.Lease
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: program}, &lease); err != nil {
		return "", err
	}
	ahead, err := c.clockAhead(ctx)
	age := time.Now().Add(ahead).Sub(ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time)
	if holder = ptr.Deref(lease.Spec.HolderIdentity, ""); err == nil && (holder == "" || age > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second) {
		err = errors.New("no replica is renewing the lease")
	}
	return holder, err
}

func (c *Cluster) checkLeader(ctx context.Context, namespace string) Check {
	holder, err := c.leading(ctx, namespace, names.Proxy)
	if err != nil {
		return failed(err, fmt.Sprintf("see why with `kubectl describe pods --namespace %s --selector app.kubernetes.io/component=proxy`", namespace))
	}
	return passed("%s leads", holder)
}

func (c *Cluster) checkWebhook(ctx context.Context) Check {
	var namespaces corev1.NamespaceList
	if err := c.List(ctx, &namespaces); err != nil {
		return skipped("%v", err)
	}
	var refusal error
	for _, namespace := range namespaces.Items {
		if !election.NamespaceEnabled(namespace.Labels) || namespace.DeletionTimestamp != nil {
			continue
		}
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, GenerateName: "outrigger-check-", Annotations: map[string]string{v1alpha1.ElectAnnotation: ""}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "check", Image: "check"}}},
		}
		switch refusal = c.Create(ctx, pod, client.DryRunAll); {
		case refusal == nil && election.Elected(pod):
			return passed("it elects a trial pod in %s", namespace.Name)
		case refusal == nil:
			return failed(errors.New("a trial pod was not elected"), upgradeFix)
		case strings.Contains(refusal.Error(), "elect.outrigger.dev"):
			return failed(refusal, "start the proxy, and let the API server reach port 9443 of its pods")
		}
	}
	if refusal != nil {
		return skipped("something else refuses the trial pod: %v", refusal)
	}
	return skipped("no namespace has the label %s=true", v1alpha1.EnabledLabel)
}

func (c *Cluster) checkCertificate(ctx context.Context, namespace string) Check {
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := c.Get(ctx, client.ObjectKey{Name: names.ProxyWebhook.Configuration}, &configuration); err != nil {
		return failed(err, upgradeFix)
	}
	var until time.Time
	for _, webhook := range configuration.Webhooks {
		bundle, _ := cert.ParseCertsPEM(webhook.ClientConfig.CABundle)
		for _, certificate := range bundle {
			if certificate.NotAfter.After(until) {
				until = certificate.NotAfter
			}
		}
	}
	if time.Until(until) < 30*24*time.Hour {
		return failed(errors.New("the webhook has no certificate that lasts another month"),
			fmt.Sprintf("the proxy renews it in the Secret %s/%s: see that this exists, and that no GitOps tool resets it or the caBundle", namespace, names.ProxyWebhook.Secret))
	}
	return passed("the webhook's is valid until %s", until.Format(time.DateOnly))
}

// checkPermissions asks the cluster's authoriser about a user, or about ourselves for "".
// Each need is a verb, and a resource as kubectl writes it.
func (c *Cluster) checkPermissions(ctx context.Context, user, namespace, fix string, needs ...string) Check {
	var missing []string
	for _, need := range needs {
		action := &authorizationv1.ResourceAttributes{Namespace: namespace}
		action.Verb, action.Resource, _ = strings.Cut(need, " ")
		action.Resource, action.Subresource, _ = strings.Cut(action.Resource, "/")
		action.Resource, action.Group, _ = strings.Cut(action.Resource, ".")
		other := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: action}}
		own := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: action}}
		var review client.Object = other
		if user == "" {
			review = own
		}
		if err := c.Create(ctx, review); err != nil {
			return skipped("%v", err)
		}
		if !other.Status.Allowed && !own.Status.Allowed {
			missing = append(missing, need)
		}
	}
	if missing != nil {
		return failed(errors.New("the proxy may not "+strings.Join(missing, ", ")), fix)
	}
	return passed("the proxy has the %d that were tried", len(needs))
}

func (c *Cluster) checkRelease() Check {
	info, err := c.Clientset.Discovery().ServerVersion()
	if err != nil {
		return skipped("%v", err)
	}
	return judgeRelease(info.GitVersion)
}

func judgeRelease(release string) Check {
	if parsed, err := utilversion.ParseGeneric(release); err != nil || parsed.Minor() < oldestMinor || parsed.Minor() > newestMinor {
		return failed(fmt.Errorf("%q is not among 1.%d to 1.%d", release, oldestMinor, newestMinor), "upgrade the cluster if it is older, or Outrigger if it is newer")
	}
	return passed("%s", release)
}

// clockAhead returns how far the API server's clock is ahead of ours, to a second.
func (c *Cluster) clockAhead(ctx context.Context) (time.Duration, error) {
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Clientset.Discovery().RESTClient().Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return 0, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	theirs, err := http.ParseTime(response.Header.Get("Date"))
	return theirs.Sub(time.Now().Truncate(time.Second)), err
}

func (c *Cluster) checkTarget(ctx context.Context, t declared.Target, source *holdings) []Check {
	name, ready := t.String()+": ", readyOf(t)
	if ready.Status != metav1.ConditionTrue {
		return []Check{failed(fmt.Errorf("%s: %s", ready.Reason, ready.Message), connectionFix(ready.Reason)).named(name + "connection")}
	}
	checks := []Check{
		passed("Ready").named(name + "connection"),
		c.checkVersions(ctx, t).named(name + "versions"),
		c.checkLogs(ctx, t, source.pods).named(name + "logs"),
	}
	if from, _ := join.RestoredFrom(ctx, c, source.id, t); from != "" {
		checks = append(checks, warnings(name+"source", "after the upgrade no pod is placed until you run `kubectl outrigger takeover`",
			[]string{fmt.Sprintf("its token was made for the source %s, so this one looks restored", from)})...)
	}
	there, asSource, err := c.reach(ctx, t)
	var theirs time.Duration
	if err == nil {
		theirs, err = there.clockAhead(ctx)
	}
	if err != nil {
		return append(checks, skipped("it cannot be asked from here: %v", err).named(name+"permissions, clock, copies"))
	}
	ours, err := c.clockAhead(ctx)
	clock := passed("within %s of the source's", (theirs-ours).Abs()+time.Second)
	if err != nil {
		clock = skipped("%v", err)
	} else if skew := (theirs - ours).Abs(); skew > maxSkew {
		clock = failed(fmt.Errorf("it is %s from the source's", skew), "synchronise both clusters' clocks")
	}
	permissions := skipped("the source's credentials cannot be used from here")
	if asSource {
		permissions = there.checkAccess(ctx, t, source.enabled)
	}
	checks = append(checks, permissions.named(name+"permissions"), clock.named(name+"clock"))
	if t.Spec.Self {
		return checks
	}
	// The user's own context sees the namespaces that are closed to the source, too.
	return append(checks, c.checkCopies(ctx, t, cmp.Or(c.ownContext(ctx, t), there), source)...)
}

// checkAccess tries the source's permissions in the first of its namespaces that the target has opened.
func (c *Cluster) checkAccess(ctx context.Context, t declared.Target, namespaces []string) Check {
	const offer, fix = "create podchaperons.outrigger.dev", upgradeFix + ", and check its ClusterSource or Source"
	namespace := t.GetNamespace()
	if namespace == "" {
		i := slices.IndexFunc(namespaces, func(name string) bool { return c.checkPermissions(ctx, "", name, "", offer).Result == resultOK })
		if i < 0 {
			return Check{Result: resultWarning, Detail: "none of the source's enabled namespaces is open there", Fix: "in that cluster, run `" + opening.Command("NAME") + "`"}
		}
		namespace = namespaces[i]
	}
	return c.checkPermissions(ctx, "", namespace, fix, offer, "patch podchaperons.outrigger.dev", "create secrets", "create configmaps", "get pods/log", "create pods/exec")
}

func connectionFix(reason string) string {
	switch reason {
	case "Unreachable":
		return "see that its API server is up, and that the proxy's pods can reach it; `kubectl outrigger join --server` changes the address"
	case "AgentMissing", "AgentDown":
		return "install the chart there, or see why its agent's pods do not run"
	case "SourceRestored":
		return "see what a takeover would end with `kubectl outrigger takeover --dry-run`"
	case "Connecting", "Draining", "Busy":
		return "wait, and check again"
	default:
		return "mend what that names, or run `kubectl outrigger join`, which renews the credentials"
	}
}

func (c *Cluster) checkVersions(ctx context.Context, t declared.Target) Check {
	var node corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: t.Status.NodeName}, &node); err != nil {
		return skipped("%v", err)
	}
	if check := judgeRelease(node.Status.NodeInfo.KubeletVersion); check.Result != resultOK {
		return check
	}
	if proxy := strings.TrimPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, version.RuntimePrefix); proxy != t.Status.AgentVersion {
		return failed(fmt.Errorf("its agent is %q, and the proxy %q", t.Status.AgentVersion, proxy), "run `helm upgrade` in the cluster that is behind")
	}
	return passed("Kubernetes %s, Outrigger %s", node.Status.NodeInfo.KubeletVersion, t.Status.AgentVersion)
}

func (c *Cluster) checkLogs(ctx context.Context, t declared.Target, pods []*corev1.Pod) Check {
	i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == t.Status.NodeName && pod.Status.Phase == corev1.PodRunning
	})
	if i < 0 {
		return skipped("no pod runs there")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*targetTimeout)
	defer cancel()
	pod := pods[i]
	err := c.Clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name, LimitBytes: new(int64(1))}).Do(ctx).Error()
	switch {
	case err == nil:
		return passed("read those of %s/%s", pod.Namespace, pod.Name)
	case strings.Contains(err.Error(), opening.MayBeClosed):
		return Check{Result: resultWarning, Detail: err.Error(), Fix: "to open it, run `" + opening.Command(pod.Namespace) + "` in that cluster"}
	case strings.Contains(err.Error(), t.GetName()+": "):
		return failed(err, "the proxy was reached, so the fault is in the target: try `kubectl logs` there")
	case strings.Contains(err.Error(), "x509"):
		return failed(err, "set the chart value source.kubeletAPI.signerName")
	case apierrors.IsUnauthorized(err):
		return failed(err, "set the chart value source.kubeletAPI.clientCA")
	default:
		return failed(err, "let the API server reach port 10250 of the proxy's pods")
	}
}
