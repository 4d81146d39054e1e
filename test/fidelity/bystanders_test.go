package fidelity

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestLocalPodsArePlacedAsBeforeTheJoin(t *testing.T) {
	const spread = `topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}, topologyKey: %s}]`
	for name, spec := range map[string]string{
		"a spread over hosts":            fmt.Sprintf(spread, corev1.LabelHostname),
		"a spread over regions":          fmt.Sprintf(spread, corev1.LabelTopologyRegion),
		"a spread that ignores affinity": fmt.Sprintf(spread, corev1.LabelHostname+", nodeAffinityPolicy: Ignore"),
		"a toleration of everything":     "tolerations: [{operator: Exists}]",
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture.Parallel(t)
			template, selector := f.Template("web", fixture.NotElected, f.Spec(spec))
			web := &appsv1.Deployment{ObjectMeta: f.Meta("web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(4)), Selector: selector, Template: template}}
			f.Create(f.Source, web)
			f.AwaitRollout(web)
		})
	}
}

func TestAPodThatWasKeptAwayCanBeAppliedAgain(t *testing.T) {
	f := fixture.Parallel(t)
	file := manifest(f, `
apiVersion: v1
kind: Pod
metadata: {name: pod}
spec:
  tolerations: [{operator: Exists}]
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]}}}
  containers: [{name: main, image: example.com/app:1}]
`)
	for _, mode := range []string{"--server-side=false", "--server-side=true"} {
		for range 2 {
			f.Kubectl("apply", mode, "--filename", file)
		}
		if pod := f.Pods(f.Source)[0]; !affinity.AvoidsVirtualNodes(&pod.Spec) {
			t.Errorf("the pod has %+v", pod.Spec.Affinity)
		}
		f.Clear()
	}
}

func TestNoClaimOfAPlacedPodDanglesInTheSource(t *testing.T) {
	f := fixture.Parallel(t)
	f.Create(one, &resourcev1.ResourceClaim{ObjectMeta: f.Meta("named")}, &resourcev1.ResourceClaimTemplate{ObjectMeta: f.Meta("template")})
	pod := f.Submit("pod", fixture.OnlyIn(one), f.Spec("resourceClaims: [{name: a, resourceClaimName: named}, {name: b, resourceClaimTemplateName: template}]"))
	f.AwaitRunningIn(pod, one)
	standIn := &resourcev1.ResourceClaim{ObjectMeta: f.Meta("named")}
	// Cluster Autoscaler finds a pod's claims with this function.
	f.Await(f.Source, pod, "has no claim that cannot be found", func() error {
		_, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[1])
		return errors.Join(err, f.Reload(f.Source, standIn))
	})
	f.Delete(f.Source, pod)
	f.AwaitGone(f.Source, standIn)
}

func TestADeletedVirtualNodeKeepsWhatItsOperatorDid(t *testing.T) {
	f := fixture.Alone(t)
	node := f.VirtualNode(one)
	f.Run("kubectl", "cordon", node.Name)
	f.Run("kubectl", "taint", "node", node.Name, "example.com/reserved:NoSchedule")
	// This comes before the fixture's cleanups, which run a pod in each target.
	defer func() {
		f.Run("kubectl", "uncordon", node.Name)
		f.Run("kubectl", "taint", "node", node.Name, "example.com/reserved-")
	}()
	awaitSuccessor := func() {
		old := node.UID
		f.Await(f.Source, node, "is back", func() error { return fixture.Want(node.UID != old, "it is the old one") })
		if !node.Spec.Unschedulable || !strings.Contains(fmt.Sprint(node.Spec.Taints), "example.com/reserved") {
			t.Errorf("the node has %+v", node.Spec)
		}
	}
	f.Delete(f.Source, node)
	awaitSuccessor()

	t.Log("Also if the proxy dies between the old node and the new")
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
	f.Must(yaml.UnmarshalStrict([]byte(`
matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes]}]}
validations: [{expression: "false"}]`), &policy.Spec))
	f.CreateForNow(f.Source, policy)
	f.CreateForNow(f.Source, &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: f.Namespace},
		Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: f.Namespace, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	})
	f.Eventually("no node can be created", func() error {
		return fixture.Contains(fmt.Sprint(f.Source.Client.Create(f.Ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}, client.DryRunAll)), "denied")
	})
	f.Delete(f.Source, node)
	f.AwaitGone(f.Source, node)
	restart := f.Kill(f.Source, lab.Proxy)
	f.Delete(f.Source, policy)
	restart()
	awaitSuccessor()
}

func TestAVirtualNodeLooksLikeTheSourcesOwn(t *testing.T) {
	f := fixture.Alone(t)
	own := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "source-cpu-1"}}
	f.Edit(f.Source, own, func() { own.Spec.ProviderID = "gce://project/zone/machine" })
	for _, test := range []struct{ setting, want string }{{"", "gce://null/null/%s"}, {"other://{node}", "other://%s"}} {
		f.Reinstall(lab.Values{"source": lab.Values{"providerID": test.setting}})
		never := &v1alpha1.ClusterTarget{
			ObjectMeta: metav1.ObjectMeta{Name: "never-" + rand.String(4)},
			Spec:       v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Namespace: f.Namespace, Name: "missing"}},
		}
		f.CreateForNow(f.Source, never)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: names.VirtualNode("", never.Name)}}
		f.Await(f.Source, node, "has a provider ID and a version", func() error {
			return fixture.Want(node.Spec.ProviderID == fmt.Sprintf(test.want, node.Name) && node.Status.NodeInfo.KubeletVersion != "", "it has %+v", node)
		})
		joined := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fixture.NodeOf(one)}}
		f.Await(f.Source, joined, "has one too", func() error { return fixture.Contains(joined.Spec.ProviderID, fmt.Sprintf(test.want, joined.Name)) })
	}
}
