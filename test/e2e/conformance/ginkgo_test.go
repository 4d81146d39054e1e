package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"outrigger.dev/outrigger/test/lab"
)

const (
	statePassed  = "passed"
	stateSkipped = "skipped"
)

// result is a line that hack/tools/conformance writes.
type result struct {
	Name, State, Message, Where string
	Seconds                     float64
}

func (r result) failed() bool {
	return r.State != statePassed && r.State != stateSkipped
}

// runSpecs runs specs against a cluster, logs each as it ends, and returns a result for each name.
func runSpecs(t *testing.T, run string, cluster *lab.Cluster, specs []string, namespaceLabels string) map[string]result {
	if len(specs) == 0 {
		return nil
	}
	resultsPath := tool("results/" + run + ".jsonl")
	log, err := os.Create(tool("results/" + run + ".log"))
	must(t, err)
	defer log.Close()
	kubectl, err := lab.Binary("kubectl")
	must(t, err)

	args := []string{fmt.Sprint("--procs=", min(*procs, len(specs))), "--no-color", "--silence-skips", "--timeout=24h"}
	for _, name := range specs {
		args = append(args, "--focus="+regexp.QuoteMeta(name)+"$")
	}
	// Ginkgo takes only a file that is named so for a compiled suite.
	suite := filepath.Join(t.TempDir(), "specs.test")
	must(t, os.Symlink(tool("specs"), suite))
	cmd := exec.CommandContext(t.Context(), tool("ginkgo"), append(args, suite, "--",
		"--provider=skeleton",
		"--kubeconfig="+writeKubeconfig(t, cluster),
		"--kubectl-path="+kubectl,
		"--non-blocking-taints=virtual-kubelet.io/provider",
		"--namespace-labels="+namespaceLabels,
		"--results="+resultsPath,
	)...)
	cmd.Env = append(os.Environ(), "KUBECACHEDIR="+t.TempDir())
	cmd.Stdout, cmd.Stderr = log, log
	t.Logf("Running %d specs against %s, with the log in %s", len(specs), cluster.Name, log.Name())
	must(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	results := map[string]result{}
	var exit error
	for seen, running := 0, true; running; {
		select {
		case exit = <-ended:
			running = false
		case <-time.After(2 * time.Second):
		}
		for _, r := range readResults(t, resultsPath)[seen:] {
			seen++
			// A few specs share a name, and it has failed if one of them has.
			if earlier, found := results[r.Name]; !found || !earlier.failed() {
				results[r.Name] = r
			}
			fmt.Printf("%3d/%d %-7s %3.0fs %s\n", len(results), len(specs), r.State, r.Seconds, r.Name)
		}
	}
	for _, name := range specs {
		if _, found := results[name]; !found {
			t.Fatalf("Ginkgo ended (%v) without running %q. See %s.", exit, name, log.Name())
		}
	}
	if exit != nil && !slices.ContainsFunc(specs, func(name string) bool { return results[name].failed() }) {
		t.Fatalf("Ginkgo failed (%v), though no spec did. See %s.", exit, log.Name())
	}
	return results
}

// readResults leaves out a last line that is still being written.
func readResults(t *testing.T, path string) (results []result) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	must(t, err)
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var r result
		must(t, json.Unmarshal(line, &r))
		results = append(results, r)
	}
	return results
}

// writeKubeconfig writes one with this cluster alone, as some specs ignore the choice of a context.
func writeKubeconfig(t *testing.T, cluster *lab.Cluster) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: cluster.Config.Host, CertificateAuthorityData: cluster.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: cluster.Config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path))
	return path
}
