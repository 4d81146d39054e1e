package pricing

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestCheapestRoomWinsAndTheDelegateIsKeptToIt(t *testing.T) {
	f := fixture.Alone(t)
	// The scheduler would prefer the larger node.
	dear, cheap := f.AddNode(one, shape(f, "dear", 2, "class", "dear")), f.AddNode(one, shape(f, "plain", 1))
	middle := f.AddNode(two, shape(f, "spot", 1, "class", "spot"))
	unpriced := f.AddNode(two, shape(f, "plain", 1))
	declare(f, one, fmt.Sprintf(`{prices: [{nodeSelector: {class: dear}, perHour: {%s: 9}}, {perHour: {%[1]s: "0.5"}}]}`, f.Device))
	declare(f, two, fmt.Sprintf(`{prices: [{nodeSelector: {class: spot}, perHour: {%s: 2}}]}`, f.Device))
	f.AwaitAllocatable(one, f.Device, 3)
	f.AwaitAllocatable(two, f.Device, 2)

	runsOn(f, "a", one, cheap)
	runsOn(f, "b", two, middle)
	runsOn(f, "c", one, dear)
	runsOn(f, "d", one, dear)
	runsOn(f, "e", two, unpriced)
}

func TestPoliciesCapThePriceAndWaitForALowerOne(t *testing.T) {
	f := fixture.Alone(t)
	web := fixture.Labelled("app", "web")
	cheap, dear := f.AddDevices(one, 1), f.AddDevices(two, 2)
	declare(f, one, fmt.Sprintf(`{scaleUp: {enabled: false}, prices: [{perHour: {%s: 1}}]}`, f.Device))
	usePolicy(f, fmt.Sprintf(`maxPrice: {%s: "2.5"}`, f.Device))
	runsOn(f, "first", one, cheap, web)
	pod := f.Submit("second", web, f.NeedsDevice())
	f.AwaitMessage(pod, "it has no price for")
	declare(f, two, fmt.Sprintf(`{prices: [{perHour: {%s: 3}}]}`, f.Device))
	f.AwaitMessage(pod, "costs 3 there, over the 2.5 that PlacementPolicy policy allows")

	t.Log("The team cannot lift the platform's cap")
	platform := fmt.Sprintf(`{apiVersion: outrigger.dev/v1alpha1, kind: ClusterPlacementPolicy, metadata: {name: %s},
  spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, maxPrice: {%s: 2}}}`, f.Namespace, f.Device)
	f.Apply(f.Source, platform)
	f.AwaitMessage(pod, "over the 2 that ClusterPlacementPolicy")
	usePolicy(f, `waitForCheaper: 1h`)
	f.Kubectl("delete", "clusterplacementpolicy", f.Namespace)
	f.AwaitMessage(pod, "Waiting for a cheaper place, until")
	usePolicy(f, `waitForCheaper: 1s`)
	if delegate := f.AwaitRunningIn(pod, two); delegate.Spec.NodeName != dear.Name {
		t.Errorf("it runs on %s", delegate.Spec.NodeName)
	}
}

func TestBadPricesAreRefused(t *testing.T) {
	f := fixture.Parallel(t)
	for spec, want := range map[string]string{
		`{"prices": [{"perHour": {"gpu": 1}}]}`:                                                      "a resource that a pod can ask for",
		`{"prices": [{"perHour": {"cpu": 1}}, {"nodeSelector": {"a": "b"}, "perHour": {"cpu": 2}}]}`: "put it last",
		`{"prices": [{"perHour": {"cpu": "-1"}}]}`:                                                   "cannot be negative",
		`{"prices": [{"nodeSelector": {"a b": "c"}, "perHour": {"cpu": 1}}]}`:                        "must be that of a label",
		`{"podPatch": {"resourceNames": [{"from": "cpu", "to": "a.b/c"}]}}`:                          "should match",
		`{"podPatch": {"resourceNames": [{"from": "a.b/c", "to": "a.b/c"}]}}`:                        "may be used once",
		`{"prices": [{"nodeSelector": {"a": "b,c"}, "perHour": {"nvidia.com/gpu": "2.5"}}]}`:         "should match",
	} {
		out, err := f.Try("kubectl", "patch", "clustertarget", one.Name, "--dry-run=server", "--type", "merge", "--patch", `{"spec": `+spec+`}`)
		if !strings.Contains(fmt.Sprint(out, err), want) {
			t.Errorf("%s: got %s, %v", spec, out, err)
		}
	}
}

// table makes the columns of a command's output one space apart.
func table(output string) string {
	return strings.Join(strings.Fields(output), " ")
}

func TestGPUsAndPlanShowTheFleet(t *testing.T) {
	f := fixture.Alone(t)
	h100 := lab.GPU.With(lab.ResourceGPU, "2")
	h100.Labels = map[string]string{"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
	f.AddNode(one, h100)
	declare(f, one, `{scaleUp: {enabled: false}, prices: [{perHour: {nvidia.com/gpu: 0}}]}`)
	declare(f, two, `{prices: [{nodeSelector: {spot: "true"}, perHour: {nvidia.com/gpu: "1.5"}}, {perHour: {nvidia.com/gpu: 4}}], scaleUp: {pools: [
  {name: spot, maxNodes: 2, labels: {spot: "true", node.kubernetes.io/instance-type: p5.4xlarge}, allocatable: {nvidia.com/gpu: 1}},
  {name: on-demand, maxNodes: 1, labels: {node.kubernetes.io/instance-type: p5.4xlarge}, allocatable: {nvidia.com/gpu: 1}}]}}`)
	awaitModel(f, one, "H100")
	f.AwaitRunningIn(f.Submit("running", fixture.Needs(lab.ResourceGPU, "1")), one)
	f.AwaitMessage(f.Submit("waiting", fixture.Needs(lab.ResourceGPU, "8"), wants("B200")), "it has no B200")
	f.Eventually("gpus shows it all", func() error {
		return fixture.Contains(table(f.Run("kubectl-outrigger", "gpus")),
			"H100 target-1 1 1 0 0 0 - - -", "H100 target-2 0 0 2 0 1.5 - - spot=true", "H100 target-2 0 0 1 0 4 - - -", "B200 <none> - - - 8")
	})

	file := filepath.Join(t.TempDir(), "manifest.yaml")
	template := `{metadata: {labels: {app: web}, annotations: {` + v1alpha1.ElectAnnotation + `: "", ` + v1alpha1.AcceleratorsAnnotation + `: h100}}, spec: {containers: [{name: main, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}`
	plan := func(manifest string, want ...string) {
		t.Helper()
		f.Must(os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(manifest, "\n", "\r\n")), 0o600))
		f.Must(fixture.Contains(table(plugin(f, "plan", "-f", file)), want...))
	}
	deployment := "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 5, selector: {matchLabels: {app: web}}, template: " + template + "}\n"
	plan(deployment, "Deployment/web 1 target-1 (H100) now 0 it has room", "Deployment/web 2 target-2 (H100, spot=true) after a scale-up 3 it is the cheapest",
		"Deployment/web 1 target-2 (H100) after a scale-up 4", "Deployment/web 1 <none> waits", "It would cost 7 an hour.")
	plan(deployment+"---\napiVersion: outrigger.dev/v1alpha1\nkind: PlacementPolicy\nmetadata: {name: p}\nspec: {podSelector: {}, maxPrice: {nvidia.com/gpu: 2}}\n",
		"Deployment/web 2 <none> waits", "over the 2 that PlacementPolicy p allows", "It would cost 3 an hour.")
	plan("apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nmetadata: {name: train}\nspec: {replicatedJobs: [{replicas: 1, template: {spec: {parallelism: 2, template: "+template+"}}}]}\n",
		"JobSet/train 2 target-2 (H100, spot=true) after a scale-up 3")
	f.Must(fixture.Contains(table(plugin(f, "plan", "-f", fixture.Example("prices.yaml"))), "Deployment/inference 2 target-2 (H100, spot=true)", "It would cost 3 an hour."))
	plan(deployment+"---\n"+deployment, "It would cost 7 an hour.")
	f.Must(fixture.Contains(table(plugin(f, "plan", "-f", fixture.Example("prices.yaml"), "-f", fixture.Example("together.yaml"))), "Deployment/inference", "if its affinity and topology allow"))

	t.Log("What kubectl apply would refuse gets no plan")
	for manifest, want := range map[string]string{
		strings.Replace(deployment, "replicas: 5", "replicas: five", 1):                                                                                   "cannot unmarshal",
		strings.Replace(deployment, "resources:", "resource:", 1):                                                                                         "unknown field",
		strings.Replace(deployment, "Deployment", "Deploymnet", 1):                                                                                        "no matches for kind",
		strings.Replace(deployment, "{name: web}", "{name: web, namespace: b}", 1):                                                                        "remove --namespace",
		deployment + "---\n{apiVersion: outrigger.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: p}, spec: {podSelector: {}, waitForCheaper: 1d}}": "a duration in s, m or h",
	} {
		f.Must(os.WriteFile(file, []byte(manifest), 0o600))
		if out, err := f.Try("kubectl-outrigger", "plan", "-f", filepath.Dir(file), "--namespace", f.Namespace); err == nil || !strings.Contains(out, want) {
			t.Errorf("want %q, got %s", want, out)
		}
	}

	t.Log("It knows a namespace that no target has opened, and a price that no pool has")
	closed := "{apiVersion: v1, kind: Namespace, metadata: {name: closed, labels: {" + v1alpha1.EnabledLabel + `: "true"}}}` + "\n---\n"
	f.Must(os.WriteFile(file, []byte(closed+deployment), 0o600))
	f.Must(fixture.Contains(table(f.Run("kubectl-outrigger", "plan", "-f", file, "--namespace", "closed")), "No pod would start in a target.", "namespace closed is not open"))
	declare(f, two, `{scaleUp: {pools: null}}`)
	f.Must(fixture.Contains(f.Run("kubectl-outrigger", "gpus"), "target-2 has a price for spot=true, which matches no known pool"))
	if pods := f.Pods(f.Source); len(pods) != 2 || len(f.Chaperons(two)) > 0 {
		t.Errorf("plan has created something: there are %d pods", len(pods))
	}
}
