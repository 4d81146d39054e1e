package pricing

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const twoTiers = `tiers: [{name: first, targetSelector: {matchLabels: {outrigger.dev/target: target-1}}}, {name: second, targetSelector: {matchLabels: {outrigger.dev/target: target-2}}}]`

func deploy(f *fixture.Fixture, name string, replicas int32, options ...fixture.PodOption) *appsv1.Deployment {
	f.Helper()
	template, selector := f.Template("web", append(options, f.NeedsDevice(), fixture.Labelled("name", name))...)
	selector.MatchLabels["name"] = name
	deployment := &appsv1.Deployment{ObjectMeta: f.Meta(name), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template}}
	f.Create(f.Source, deployment)
	f.AwaitRollout(deployment)
	return deployment
}

func awaitReplicas(f *fixture.Fixture, name string, inOne, inTwo int) {
	f.Helper()
	f.Eventually("the replicas of "+name+" have moved", func() error {
		counts := map[string]int{}
		for _, pod := range f.Pods(f.Source, client.MatchingLabels{"name": name}) {
			counts[pod.Spec.NodeName]++
		}
		holders := f.Pods(f.Source, client.HasLabels{v1alpha1.PlaceholderLabel})
		return fixture.Want(counts[fixture.NodeOf(one)] == inOne && counts[fixture.NodeOf(two)] == inTwo && counts[""]+len(holders) == 0, "they are at %v, with %d placeholders", counts, len(holders))
	})
}

func TestReplicasReturnToTheFirstTier(t *testing.T) {
	f := fixture.Alone(t)
	f.AddDevices(two, 6)
	declare(f, one, fmt.Sprintf(`{scaleUp: {enabled: false}, prices: [{perHour: {%s: "0.5"}}]}`, f.Device))
	declare(f, two, fmt.Sprintf(`{prices: [{perHour: {%s: 3}}]}`, f.Device))
	policy := usePolicy(f, twoTiers+`, rebalance: {enabled: true, after: 1s}`)
	deploy(f, "stays", 1, fixture.Annotated("karpenter.sh/do-not-disrupt", "true"))
	web := deploy(f, "web", 3)
	const budget = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {selector: {matchLabels: {name: web}}, minAvailable: %d}}`
	f.Apply(f.Source, fmt.Sprintf(budget, 3))

	f.AddNode(one, f.DeviceShape(2))
	f.AwaitEvent(policy, "NotRebalanced", "PodDisruptionBudget web allows no eviction")
	f.Apply(f.Source, fmt.Sprintf(budget, 2))
	awaitReplicas(f, "web", 2, 1)
	awaitReplicas(f, "stays", 0, 1)
	f.AwaitEvent(policy, "Rebalanced", "from target-2 (tier second) to target-1 (tier first), for an earlier tier. It saves 2.5 an hour.")

	t.Log("A rolling restart ends with the first tier full")
	f.Kubectl("rollout", "restart", "deployment", "web")
	f.Must(f.Reload(f.Source, web))
	f.AwaitRollout(web)
	awaitReplicas(f, "web", 2, 1)
}

func TestReplicaMovesToACheaperNodeThatIsBoughtFirst(t *testing.T) {
	f := fixture.Alone(t)
	f.AddNode(one, shape(f, "on-demand", 1))
	f.AwaitAllocatable(one, f.Device, 1)
	declare(f, one, fmt.Sprintf(`{prices: [{nodeSelector: {spot: "true"}, perHour: {%s: 1}}, {perHour: {%[1]s: 3}}]}`, f.Device))
	deploy(f, "web", 1)
	old := f.Pods(f.Source)[0]
	policy := usePolicy(f, `rebalance: {enabled: true, after: 1s}`)

	var holder corev1.Pod
	f.Eventually("a placeholder asks for a spot node", func() error {
		pods := f.Pods(one)
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
			return pod.Spec.NodeSelector["spot"] == "true" && len(pod.Spec.SchedulingGates) == 0
		})
		if i >= 0 {
			holder = pods[i]
		}
		return fixture.Want(i >= 0, "none does")
	})
	f.Kill(f.Source, lab.Proxy)()
	if f.Must(f.Reload(f.Source, &old)); old.DeletionTimestamp != nil || holder.Labels["app"] != "" {
		t.Fatalf("the pod was disturbed before there was room, or its placeholder has its labels: %v", holder.Labels)
	}
	spot := f.AddNode(one, shape(f, "spot", 1, "spot", "true"))
	f.AwaitEvent(policy, "Rebalanced", old.Name, "for a lower price. It saves 2 an hour.")
	f.AwaitGone(f.Source, &old)
	awaitReplicas(f, "web", 1, 0)
	if delegate := f.Delegate(&f.Pods(f.Source)[0], one); delegate.Spec.NodeName != spot.Name {
		t.Errorf("its replacement runs on %s", delegate.Spec.NodeName)
	}
}

func TestProxyMayCreateOnlyPlaceholders(t *testing.T) {
	f := fixture.Parallel(t)
	config := rest.CopyConfig(f.Source.Config)
	config.Impersonate.UserName = "system:serviceaccount:outrigger-system:outrigger-proxy"
	proxy, err := client.New(config, client.Options{})
	f.Must(err)
	pod := f.Pod("forged", fixture.Labelled(v1alpha1.PlaceholderLabel, "true"), f.Spec(`volumes: [{name: root, hostPath: {path: /}}]`))
	if err := proxy.Create(f.Ctx, pod); !apierrors.IsForbidden(err) || fixture.Contains(err.Error(), "only placeholders") != nil {
		t.Errorf("got %v", err)
	}
}
