// Package chart tests the Helm chart: what it renders, and what real API servers make of it.
package chart

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"outrigger.dev/outrigger/test/lab"
)

const chartDir = "../../charts/outrigger"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func helm(t *testing.T, args ...string) (string, error) {
	t.Helper()
	binary, err := lab.Binary("helm")
	must(t, err)
	output, err := exec.CommandContext(t.Context(), binary, args...).CombinedOutput()
	return string(output), err
}

func mustHelm(t *testing.T, args ...string) string {
	t.Helper()
	output, err := helm(t, args...)
	if err != nil {
		t.Fatalf("helm %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// manifests holds objects by "Kind/name".
type manifests map[string]*unstructured.Unstructured

func render(t *testing.T, flags ...string) manifests {
	t.Helper()
	objects, err := lab.DecodeManifests([]byte(mustHelm(t, append([]string{"template", "any-name", chartDir, "--namespace=ops"}, flags...)...)))
	must(t, err)
	rendered := manifests{}
	for _, object := range objects {
		rendered[object.GetKind()+"/"+object.GetName()] = object
	}
	return rendered
}

func get[T any](t *testing.T, rendered manifests, key string) *T {
	t.Helper()
	if rendered[key] == nil {
		t.Fatalf("the chart has no %s", key)
	}
	typed := new(T)
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(rendered[key].Object, typed, true))
	return typed
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestModes(t *testing.T) {
	source := strings.Fields(`
		CustomResourceDefinition/clustertargets.outrigger.dev CustomResourceDefinition/targets.outrigger.dev
		CustomResourceDefinition/clusterplacementpolicies.outrigger.dev CustomResourceDefinition/placementpolicies.outrigger.dev CustomResourceDefinition/groupplacements.outrigger.dev
		CustomResourceDefinition/fleetsummaries.outrigger.dev ClusterRole/outrigger-view ClusterRole/outrigger-edit
		ServiceAccount/outrigger-proxy Deployment/outrigger-proxy PodDisruptionBudget/outrigger-proxy ConfigMap/outrigger-proxy
		Service/outrigger-webhook Secret/outrigger-webhook-tls MutatingWebhookConfiguration/zz-outrigger
		ClusterRole/outrigger-proxy ClusterRoleBinding/outrigger-proxy Role/outrigger-proxy RoleBinding/outrigger-proxy
		Role/outrigger-node-leases RoleBinding/outrigger-node-leases
		ValidatingAdmissionPolicy/outrigger-second-volume ValidatingAdmissionPolicyBinding/outrigger-second-volume
		ValidatingAdmissionPolicy/outrigger-stand-in ValidatingAdmissionPolicyBinding/outrigger-stand-in
		ValidatingAdmissionPolicy/outrigger-placeholder ValidatingAdmissionPolicyBinding/outrigger-placeholder
		ValidatingAdmissionPolicy/outrigger-proxy-slices ValidatingAdmissionPolicyBinding/outrigger-proxy-slices
		ValidatingAdmissionPolicy/outrigger-volume-tie ValidatingAdmissionPolicyBinding/outrigger-volume-tie`)
	target := strings.Fields(`
		CustomResourceDefinition/clustersources.outrigger.dev CustomResourceDefinition/sources.outrigger.dev
		CustomResourceDefinition/podchaperons.outrigger.dev CustomResourceDefinition/clustersummaries.outrigger.dev
		ServiceAccount/outrigger-agent Deployment/outrigger-agent PodDisruptionBudget/outrigger-agent
		Service/outrigger-agent Secret/outrigger-agent-tls MutatingWebhookConfiguration/outrigger-agent
		ValidatingAdmissionPolicy/outrigger-eviction ValidatingAdmissionPolicyBinding/outrigger-eviction
		ValidatingAdmissionPolicy/outrigger-agent-slices ValidatingAdmissionPolicyBinding/outrigger-agent-slices
		ClusterRole/outrigger-agent ClusterRoleBinding/outrigger-agent Role/outrigger-agent RoleBinding/outrigger-agent
		ClusterRole/outrigger-source ClusterRoleBinding/outrigger-source
		ClusterRole/outrigger-source-reader ClusterRoleBinding/outrigger-source-reader
		ClusterRole/outrigger-source-namespace ClusterRole/outrigger-source-closing ClusterRole/outrigger-admin
		ValidatingAdmissionPolicy/outrigger-agent ValidatingAdmissionPolicyBinding/outrigger-agent
		ValidatingAdmissionPolicy/outrigger-source-closing ValidatingAdmissionPolicyBinding/outrigger-source-closing
		ValidatingAdmissionPolicy/outrigger-source ValidatingAdmissionPolicyBinding/outrigger-source`)
	self := []string{"ClusterRole/outrigger-offers", "ClusterRoleBinding/outrigger-offers-self", "ClusterRoleBinding/outrigger-source-reader-self"}

	for values, want := range map[string][]string{
		"target.enabled=false": source,
		"source.enabled=false": target,
		"source.enabled=true":  slices.Concat(source, target, self),
	} {
		t.Run(values, func(t *testing.T) {
			mustHelm(t, "lint", "--strict", chartDir, "--set", values)
			var got []string
			for key, object := range render(t, "--set", values) {
				got = append(got, key)
				isCRD := object.GetKind() == "CustomResourceDefinition"
				expect(t, key+" outlives the release", isCRD, object.GetAnnotations()["helm.sh/resource-policy"] == "keep")
			}
			slices.Sort(got)
			slices.Sort(want)
			expect(t, "objects", want, got)
		})
	}
}

func TestValuesReachThePods(t *testing.T) {
	rendered := render(t, "--set", strings.Join([]string{
		"clusterName=hub", "image.repository=registry.example.com/mine", "image.tag=v1", "imagePullSecrets[0].name=login",
		"source.replicas=3", "source.extraArgs[0]=-v=2", "source.priorityClassName=high", "source.nodeSelector.pool=system",
		"source.tolerations[0].operator=Exists", "source.podAnnotations.note=kept", "source.podLabels.team=ml",
		`source.podLabels.app\.kubernetes\.io/component=mine`, "source.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].key=a",
	}, ","))
	proxy := get[appsv1.Deployment](t, rendered, "Deployment/outrigger-proxy")
	pod := proxy.Spec.Template

	expect(t, "replicas", 3, *proxy.Spec.Replicas)
	expect(t, "image", "registry.example.com/mine:v1", pod.Spec.Containers[0].Image)
	expect(t, "args", []string{"proxy", "--config=/etc/outrigger/scheduler.yaml", "--cluster-name=hub", "-v=2"}, pod.Spec.Containers[0].Args)
	expect(t, "pull secrets", []corev1.LocalObjectReference{{Name: "login"}}, pod.Spec.ImagePullSecrets)
	expect(t, "priority class", "high", pod.Spec.PriorityClassName)
	expect(t, "node selector", map[string]string{"pool": "system"}, pod.Spec.NodeSelector)
	expect(t, "tolerations", []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, pod.Spec.Tolerations)
	expect(t, "the default affinity is replaced", true, pod.Spec.Affinity.NodeAffinity != nil && pod.Spec.Affinity.PodAntiAffinity == nil)
	expect(t, "annotation", "kept", pod.Annotations["note"])
	expect(t, "label", "ml", pod.Labels["team"])
	expect(t, "the selector's label", "proxy", pod.Labels["app.kubernetes.io/component"])

	agent := get[appsv1.Deployment](t, rendered, "Deployment/outrigger-agent")
	expect(t, "the agent's args", []string{"agent"}, agent.Spec.Template.Spec.Containers[0].Args)
}

func TestSchedulerConfig(t *testing.T) {
	changed := render(t, "--set", "source.schedulerConfig.profiles[0].schedulerName=mine")
	expect(t, "scheduler.yaml",
		"apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nparallelism: 1\nprofiles:\n- schedulerName: mine\n",
		get[corev1.ConfigMap](t, changed, "ConfigMap/outrigger-proxy").Data["scheduler.yaml"])

	checksum := func(rendered manifests) string {
		return get[appsv1.Deployment](t, rendered, "Deployment/outrigger-proxy").Spec.Template.Annotations["checksum/config"]
	}
	if checksum(changed) == checksum(render(t)) {
		t.Error("a new configuration does not roll the pods")
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"source.enabled=false,target.enabled=false": "nothing to install",
		"clustername=hub":                      "clustername",
		"source.replica=1":                     "replica",
		"target.schedulerConfig.parallelism=1": "schedulerConfig",
		"target.replicas=-1":                   "/target/replicas",
		"target.resources.request.cpu=1":       "request",
		"source.enabled=yes":                   "/source/enabled",
		"image.pullPolicy=Sometimes":           "/image/pullPolicy",
		"image.repository=":                    "/image/repository",
		"source.schedulerConfig.kind=Pod":      "/source/schedulerConfig/kind",
		"source.schedulerConfig.profiles=null": "profiles",
	} {
		if output, err := helm(t, "template", chartDir, "--set", values); err == nil || !strings.Contains(output, want) {
			t.Errorf("--set %s: got %v and %.300q, want a refusal that mentions %q", values, err, output, want)
		}
	}
}

func TestMonitoringIsOptional(t *testing.T) {
	kinds := func(rendered manifests) (found []string) {
		for key, object := range rendered {
			if strings.HasPrefix(object.GetAPIVersion(), "monitoring.coreos.com/") || object.GetLabels()["grafana_dashboard"] != "" {
				kind, _, _ := strings.Cut(key, "/")
				found = append(found, kind)
			}
		}
		slices.Sort(found)
		return found
	}
	expect(t, "by default", nil, kinds(render(t)))
	expect(t, "when asked for", []string{"ConfigMap", "PrometheusRule", "ServiceMonitor"},
		kinds(render(t, "--set=monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true")))
}
