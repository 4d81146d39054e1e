package election

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

type annotations = map[string]string

var profiles = []string{"proxy", "packing"}

const (
	stated = v1alpha1.TargetConstraintsAnnotation
	// everyKind uses each field that can choose a cluster.
	everyKind = `
nodeSelector: {region: eu, kubernetes.io/hostname: outrigger-b}
tolerations: [{key: costly, operator: Exists}]
topologySpreadConstraints: [{topologyKey: region, maxSkew: 1}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: aws, operator: Exists}]}, {matchExpressions: [{key: gcp, operator: Exists}]}]}
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: cheap, operator: Exists}]}}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: region, labelSelector: {}, matchLabelKeys: [app]}]`
)

func specOf(text string) (spec corev1.PodSpec) {
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		panic(err)
	}
	return spec
}

func podOf(spec string, a annotations) *corev1.Pod {
	return (&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: a}, Spec: specOf(spec)}).DeepCopy()
}

func elected(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pod = pod.DeepCopy()
	if err := Elect(pod, profiles); err != nil {
		t.Fatal(err)
	}
	return pod
}

func restored(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pod = pod.DeepCopy()
	if err := Restore(pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func expect(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func TestOptingIn(t *testing.T) {
	for _, tc := range []struct {
		name, owner string
		annotations annotations
		want        bool
	}{
		{"no annotation", "", nil, false},
		{"ours, even empty", "Job", annotations{v1alpha1.ElectAnnotation: ""}, true},
		{"Admiralty's", "", annotations{"multicluster.admiralty.io/elect": ""}, true},
		{"a delegate", "PodChaperon", annotations{v1alpha1.ElectAnnotation: ""}, false},
		{"a DaemonSet's pod", "DaemonSet", annotations{v1alpha1.ElectAnnotation: ""}, false},
		{"a static pod", "", annotations{v1alpha1.ElectAnnotation: "", corev1.MirrorPodAnnotationKey: ""}, false},
	} {
		pod := podOf("", tc.annotations)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: tc.owner, Controller: new(tc.owner != "")}}
		expect(t, tc.name, tc.want, Wanted(pod))
	}
	for label, want := range map[string]bool{"outrigger.dev/enabled=true": true, "multicluster-scheduler=enabled": true, "outrigger.dev/enabled=false": false} {
		key, value, _ := strings.Cut(label, "=")
		expect(t, label, want, NamespaceEnabled(map[string]string{key: value}))
	}
}

func TestWhatChoosesTheClusterAndWhatTheNode(t *testing.T) {
	const gpu, eu = "nodeSelector: {gpu: h100}", "nodeSelector: {region: eu}"
	for _, tc := range []struct {
		name, spec                 string
		annotations                annotations
		profile, cluster, delegate string
	}{
		{"the spec chooses the node", gpu, nil, "proxy", "", gpu},
		{"the annotation chooses the cluster", gpu, annotations{stated: eu}, "proxy", eu, gpu},
		{"so does Admiralty's", gpu, annotations{admiraltyConstraints: eu}, "proxy", eu, gpu},
		{"Admiralty's flag gives the spec to the cluster", eu, annotations{admiraltyUseSpec: ""}, "proxy", eu, ""},
		{"unless constraints are stated", gpu, annotations{admiraltyUseSpec: "", admiraltyConstraints: eu}, "proxy", eu, gpu},
		{"a virtual nodeName chooses the cluster", "nodeName: outrigger-a", nil, "proxy", "nodeSelector: {kubernetes.io/hostname: outrigger-a}", ""},
		{"any other chooses the node", "nodeName: n1", nil, "proxy", "", `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}}}`},
		{"the default scheduler counts as unnamed", "schedulerName: default-scheduler", nil, "proxy", "", ""},
		{"another is for the target", "schedulerName: volcano", annotations{v1alpha1.ProfileAnnotation: "packing"}, "packing", "", "schedulerName: volcano"},
		{"a profile's name is not", "schedulerName: packing", nil, "packing", "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			proxy := elected(t, podOf(tc.spec, tc.annotations))
			expect(t, "delegate", podOf(tc.delegate, nil), restored(t, proxy))
			expect(t, "virtual-node selector", "true", proxy.Spec.NodeSelector[v1alpha1.VirtualNodeLabel])
			delete(proxy.Spec.NodeSelector, v1alpha1.VirtualNodeLabel)
			proxy.Spec.Tolerations = nil
			expect(t, "proxy pod", specOf(tc.cluster+"\nschedulerName: "+tc.profile), proxy.Spec)
		})
	}
}

// Running pods carry the record and these tolerations through an upgrade.
// Restore tells ours from the user's by comparing them, so both are pinned.
func TestStoredElectionNeverChanges(t *testing.T) {
	const user = `
schedulerName: volcano
nodeSelector: {gpu: h100}
tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]
`
	stored := podOf(`
schedulerName: proxy
nodeSelector: {outrigger.dev/virtual-node: "true", region: eu, kubernetes.io/hostname: outrigger-a}
tolerations:
- {key: virtual-kubelet.io/provider, operator: Equal, value: outrigger, effect: NoSchedule}
- {key: node.kubernetes.io/not-ready, operator: Exists}
- {key: node.kubernetes.io/unreachable, operator: Exists}
- {key: node.kubernetes.io/network-unavailable, operator: Exists}
- {key: outrigger.dev/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}`, annotations{
		stated: "nodeSelector: {region: eu}",
		"outrigger.dev/elected": `{"schedulerName":"volcano","profile":"proxy","nodeName":"outrigger-a",` +
			`"node":{"nodeSelector":{"gpu":"h100"},"tolerations":[{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}]},` +
			`"cluster":{"nodeSelector":{"kubernetes.io/hostname":"outrigger-a","region":"eu"}}}`,
	})
	expect(t, "read", podOf(user, nil), restored(t, stored))
	expect(t, "written", stored, elected(t, podOf(user+"nodeName: outrigger-a", annotations{stated: "nodeSelector: {region: eu}"})))
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func randomPod(random *rand.Rand, nodeNames []string, steering ...annotations) *corev1.Pod {
	return podOf(strings.Join([]string{
		pick(random, nodeNames...),
		pick(random, "", "schedulerName: volcano"),
		pick(random, "", "nodeSelector: {gpu: h100}", "nodeSelector: {region: eu}"),
		pick(random, "", "tolerations: [{operator: Exists}]", "tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}, {key: costly, operator: Exists}]",
			"tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]"),
		pick(random, "", "topologySpreadConstraints: [{topologyKey: region, maxSkew: 2}]"),
		pick(random, "", "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host}]}}",
			"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: ssd, operator: Exists}]}]}}}"),
	}, "\n"), pick(random, steering...))
}

func TestElectingTwiceEqualsElectingOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		once := elected(t, randomPod(random, []string{"", "nodeName: n1", "nodeName: outrigger-a"},
			nil, annotations{stated: everyKind}, annotations{admiraltyUseSpec: ""}, annotations{v1alpha1.ProfileAnnotation: "packing"}))
		expect(t, "the second election", once, elected(t, once))
	}
}

func TestTheDelegateIsThePodThatAdmissionWouldHaveMade(t *testing.T) {
	adding := func(spec string) func(*corev1.PodSpec) {
		return func(to *corev1.PodSpec) { constraintsOf(to).and(constraintsOf(new(specOf(spec)))).applyTo(to) }
	}
	webhooks := []func(*corev1.PodSpec){
		adding("{nodeSelector: {runtime: gvisor}, tolerations: [{key: sandbox, operator: Exists}]}"), // A RuntimeClass.
		adding("topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1}]"),
		adding("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, preference: {}}]}}"),
		adding("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}}"),
		func(spec *corev1.PodSpec) {
			affinity.Require(spec, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "tenant", Operator: corev1.NodeSelectorOpExists}}})
		},
		func(spec *corev1.PodSpec) { spec.SchedulerName = "kai" },
		func(spec *corev1.PodSpec) { spec.Containers = append(spec.Containers, corev1.Container{Name: "mesh"}) },
	}
	random := rand.New(rand.NewPCG(2, 2))
	for range 500 {
		local := randomPod(random, []string{""}, nil, annotations{stated: everyKind})
		proxy := elected(t, local)
		for _, i := range random.Perm(len(webhooks))[:random.IntN(4)] {
			webhooks[i](&local.Spec)
			webhooks[i](&proxy.Spec)
			if random.IntN(2) == 0 {
				proxy = elected(t, proxy)
			}
		}
		expect(t, "the restored spec", local.Spec, restored(t, proxy).Spec)
	}
}

func TestRestoreSeesThroughTheAPIServersMatchLabelKeys(t *testing.T) {
	proxy := elected(t, podOf("", annotations{stated: everyKind}))
	selector := proxy.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector
	selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{"web"}}}
	expect(t, "delegate", podOf("", nil), restored(t, proxy))
}

func TestRestoreRefusesAPodThatWasNotElected(t *testing.T) {
	if err := Restore(&corev1.Pod{}); err == nil || !strings.Contains(err.Error(), v1alpha1.ElectAnnotation) {
		t.Errorf("got the error %v, want one that names the annotation to add", err)
	}
}
