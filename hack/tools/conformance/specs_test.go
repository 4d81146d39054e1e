// Package conformance links Kubernetes' end-to-end specs into one test binary, which
// test/e2e/conformance runs. It is a module of its own to keep their dependencies out of Outrigger's.
package conformance

import (
	"context"
	"flag"
	"maps"
	"os"
	"testing"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/test/e2e"
	"k8s.io/kubernetes/test/e2e/framework"
	"k8s.io/kubernetes/test/e2e/framework/testfiles"
	manifests "k8s.io/kubernetes/test/e2e/testing-manifests"
	"k8s.io/kubernetes/test/fixtures"

	// Each registers its specs. Package e2e brings those in test/e2e/common.
	_ "k8s.io/kubernetes/test/e2e/apimachinery"
	_ "k8s.io/kubernetes/test/e2e/apps"
	_ "k8s.io/kubernetes/test/e2e/auth"
	_ "k8s.io/kubernetes/test/e2e/kubectl"
	_ "k8s.io/kubernetes/test/e2e/network"
	_ "k8s.io/kubernetes/test/e2e/node"
	_ "k8s.io/kubernetes/test/e2e/scheduling"
	_ "k8s.io/kubernetes/test/e2e/storage"

	// A failed spec then prints its namespace's events and pods.
	_ "k8s.io/kubernetes/test/e2e/framework/debug/init"
)

func TestMain(m *testing.M) {
	var extra labels.Set
	flag.Func("namespace-labels", "labels for each spec's namespaces, as `KEY=VALUE,...`", func(value string) (err error) {
		extra, err = labels.ConvertSelectorToLabelsMap(value)
		return err
	})
	results := flag.String("results", "", "a `FILE` to which each spec's result is added, as a line of JSON")
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()

	testfiles.AddFileSource(manifests.GetE2ETestingManifestsFS())
	testfiles.AddFileSource(fixtures.GetTestFixturesFS())
	framework.AfterReadingAllFlags(&framework.TestContext)
	// Only now: that call previews the specs, which reports each as passed and then drops the hook.
	if *results != "" {
		ginkgo.ReportAfterEach(func(report ginkgo.SpecReport) { record(*results, report) })
	}
	framework.TestContext.CreateTestingNS = func(ctx context.Context, name string, client kubernetes.Interface, own map[string]string) (*corev1.Namespace, error) {
		all := map[string]string{}
		maps.Copy(all, own)
		maps.Copy(all, extra)
		return framework.CreateTestingNS(ctx, name, client, all)
	}
	os.Exit(m.Run())
}

func TestSpecs(t *testing.T) {
	e2e.RunE2ETests(t)
}
