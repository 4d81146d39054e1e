package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const nodePoolLabel = "karpenter.sh/nodepool"

// instanceTypes has one type, with one GPU. That is the fixture's device, so
// that no target remembers the pool from an earlier test.
const instanceTypes = `[{
  "name": "gpu-1x",
  "architecture": "amd64",
  "operatingSystems": ["linux"],
  "resources": {"cpu": "8", "memory": "64Gi", %q: "1"},
  "offerings": [{
    "Price": 1,
    "Requirements": [
      {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
      {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-a"]}
    ]
  }]
}]`

const nodePool = `
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata:
  name: default
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  limits: {%q: %d}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 1s}
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: kubernetes.io/os, operator: In, values: [linux]}
`

// nodeClaim is untyped, to keep Karpenter out of this module's dependencies.
type nodeClaim = *unstructured.Unstructured

func nodeOf(claim nodeClaim) string {
	name, _, _ := unstructured.NestedString(claim.Object, "status", "nodeName")
	return name
}

func nodeClaimList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaimList"})
	return list
}

// runKarpenter lets a cluster grow from zero to maxGPUs until the test ends. It
// returns the history of the cluster's NodeClaims.
func runKarpenter(f *fixture.Fixture, cluster *lab.Cluster, maxGPUs int) *history[nodeClaim] {
	f.Helper()
	f.Must(cluster.Apply(f.Ctx, "", karpenterCRDs(f)...))
	claims := record[nodeClaim](f, cluster, nodeClaimList())
	startKarpenter(f, cluster)

	pool := applyNodePool(f, cluster, maxGPUs)
	// Only Karpenter can take its finalizers off the nodes, so they go before it does.
	f.Cleanup(func() {
		f.Clear()
		f.Delete(cluster, pool)
		awaitZero(f, cluster)
	})
	f.Eventually("the NodePool in "+cluster.Name+" is Ready", func() error {
		f.Must(cluster.Client.Get(f.Ctx, client.ObjectKeyFromObject(pool), pool))
		conditions, _, err := unstructured.NestedSlice(pool.Object, "status", "conditions")
		f.Must(err)
		return fixture.Want(slices.ContainsFunc(conditions, func(c any) bool {
			condition := c.(map[string]any)
			return condition["type"] == "Ready" && condition["status"] == "True"
		}), "its conditions are %v", conditions)
	})
	return claims
}

func applyNodePool(f *fixture.Fixture, cluster *lab.Cluster, maxGPUs int) *unstructured.Unstructured {
	f.Helper()
	objects, err := lab.DecodeManifests(fmt.Appendf(nil, nodePool, f.Device, maxGPUs))
	f.Must(err)
	f.Must(cluster.Apply(f.Ctx, "", objects...))
	return objects[len(objects)-1]
}

// karpenterCRDs come from the module that bin/karpenter was built from.
func karpenterCRDs(f *fixture.Fixture) []*unstructured.Unstructured {
	f.Helper()
	root, err := lab.Root()
	f.Must(err)
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/karpenter")
	list.Dir, list.Stderr = filepath.Join(root, "hack", "tools", "karpenter"), f.Output()
	module, err := list.Output()
	f.Must(err)

	var crds []*unstructured.Unstructured
	for _, file := range []string{
		"pkg/apis/crds/karpenter.sh_nodeclaims.yaml",
		"pkg/apis/crds/karpenter.sh_nodepools.yaml",
		"kwok/apis/crds/karpenter.kwok.sh_kwoknodeclasses.yaml",
	} {
		manifest, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), file))
		f.Must(err)
		objects, err := lab.DecodeManifests(manifest)
		f.Must(err)
		crds = append(crds, objects...)
	}
	return crds
}

func startKarpenter(f *fixture.Fixture, cluster *lab.Cluster) {
	f.Helper()
	binary, err := lab.Binary("karpenter")
	if err != nil {
		f.Fatal("bin/karpenter is missing: run make e2e")
	}
	dir := f.TempDir()
	typesFile, kubeconfigFile := filepath.Join(dir, "instance-types.json"), filepath.Join(dir, "kubeconfig")
	f.Must(os.WriteFile(typesFile, fmt.Appendf(nil, instanceTypes, f.Device), 0o600))
	kubeconfig, err := clientcmd.LoadFromFile(f.Kubeconfig)
	f.Must(err)
	kubeconfig.CurrentContext = cluster.Name
	f.Must(clientcmd.WriteToFile(*kubeconfig, kubeconfigFile))
	log, err := os.OpenFile(filepath.Join(f.Dir, "logs", cluster.Name+"-karpenter.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	f.Must(err)
	defer log.Close()

	cmd := exec.Command(binary, "--disable-leader-election", "--instance-types-file-path", typesFile)
	// Nothing is inherited: each of Karpenter's flags is also a variable.
	cmd.Env = []string{"KUBECONFIG=" + kubeconfigFile}
	cmd.Stdout, cmd.Stderr = log, log
	// It exits when this pipe closes, which a crash of the test does too.
	lifeline, err := cmd.StdinPipe()
	f.Must(err)
	f.Must(cmd.Start())
	f.Cleanup(func() {
		f.Must(lifeline.Close())
		if err := cmd.Wait(); err != nil {
			f.Errorf("Karpenter in %s: %v", cluster.Name, err)
		}
	})
}

// awaitZero waits until a cluster has nothing that Karpenter bought.
func awaitZero(f *fixture.Fixture, cluster *lab.Cluster) {
	f.Helper()
	f.Eventually(cluster.Name+" is back at zero", func() error {
		claims, nodes := nodeClaimList(), &corev1.NodeList{}
		f.Must(cluster.Client.List(f.Ctx, claims))
		f.Must(cluster.Client.List(f.Ctx, nodes, client.HasLabels{nodePoolLabel}))
		return fixture.Want(len(claims.Items)+len(nodes.Items) == 0, "it has %d NodeClaims and %d nodes", len(claims.Items), len(nodes.Items))
	})
}
