package exposure

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	gkeInternal   = "networking.gke.io/load-balancer-type: Internal"
	azureInternal = "service.beta.kubernetes.io/azure-load-balancer-internal: 'true'"
	publish       = "outrigger.dev/publish: 'true', "
)

func object(t *testing.T, annotations, spec string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{metadata: {annotations: {"+annotations+"}}, spec: {"+spec+"}}"), &u.Object); err != nil {
		t.Fatal(err)
	}
	return u
}

// keptInternal assumes that the Target excludes every annotation of the original.
func keptInternal(plan Plan, terms Terms) bool {
	copied := plan.Object.DeepCopy()
	copied.SetAnnotations(plan.Internal)
	return clouds[terms.Cloud].keepsInternal(copied)
}

// gist says who can reach a Service's copy, and what is to happen to it.
func gist(plan Plan, terms Terms) string {
	words := []string{specField(plan.Object, "type")}
	for word, holds := range map[string]bool{
		"internal": isLoadBalancer(plan.Object) && keptInternal(plan, terms),
		"early":    plan.Early, "replace": plan.Replace, "withheld": plan.Withheld != "",
	} {
		if holds {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestOfService(t *testing.T) {
	const balanced = "type: LoadBalancer, selector: {app: web}"
	aws, unknown, waiting := Terms{Cloud: "aws", Bound: true}, Terms{Cloud: "unknown", Bound: true}, Terms{Cloud: "aws"}
	for _, tc := range []struct {
		name, annotations, spec, existing string
		terms                             Terms
		want                              string
	}{
		{"nobody asked", "", balanced, "", aws, "ClusterIP"},
		{"nor for a node port", "", "type: NodePort", "", aws, "ClusterIP"},
		{"the owner said no", "outrigger.dev/publish: 'false'", balanced, balanced, aws, "ClusterIP"},
		{"the owner asked", publish, balanced, "", aws, "LoadBalancer"},
		{"but no delegate is bound", publish, balanced, "", waiting, "ClusterIP early"},
		{"or none any more", publish, balanced, balanced, waiting, "LoadBalancer"},
		{"the Target forbids it", publish, balanced, balanced, Terms{Forbidden: true, Bound: true}, "ClusterIP withheld"},
		{"GKE's mark on AWS", publish + gkeInternal, balanced, "", aws, "LoadBalancer internal"},
		{"Azure's on GKE", publish + azureInternal, balanced, "", Terms{Cloud: "gce", Bound: true}, "LoadBalancer internal"},
		{"AWS's default on Azure", publish, balanced + ", loadBalancerClass: service.k8s.aws/nlb", "", Terms{Cloud: "azure", Bound: true}, "LoadBalancer internal"},
		{"Alibaba's mark", publish + "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type: intranet", balanced, "", aws, "LoadBalancer internal"},
		{"a mark in an unknown cloud", publish + gkeInternal, balanced, "", unknown, "ClusterIP withheld"},
		{"a mark that says no", publish + "service.beta.kubernetes.io/azure-load-balancer-internal: 'false'", balanced, "", unknown, "LoadBalancer"},
		{"a mark that comes later", publish + gkeInternal, balanced, balanced, aws, "LoadBalancer internal replace"},
		{"it becomes headless", "", "clusterIP: None", "type: ClusterIP", aws, "ClusterIP replace"},
	} {
		var existing *unstructured.Unstructured
		if tc.existing != "" {
			existing = object(t, "", tc.existing)
		}
		if got := gist(OfService(object(t, tc.annotations, tc.spec), existing, tc.terms), tc.terms); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestAnInternalCopyKeepsItsAddress(t *testing.T) {
	for _, mark := range []string{awsScheme + ": internal", awsType + ": external", "service.beta.kubernetes.io/aws-load-balancer-internal: 0.0.0.0/0"} {
		service := object(t, publish+mark, "type: LoadBalancer, selector: {app: web}")
		for _, cloud := range []string{"aws", ""} {
			if plan := OfService(service, service, Terms{Cloud: cloud}); !plan.Published || plan.Replace {
				t.Errorf("with %s, in the cloud %q, the plan is %+v", mark, cloud, plan)
			}
		}
	}
	ingress := object(t, publish, "ingressClassName: alb, defaultBackend: {service: {name: web}}")
	if plan, err := OfIngress(ingress, ingress, Terms{Backends: sets.New("web")}); err != nil || !plan.Published || plan.Replace {
		t.Errorf("the plan for an Ingress is %+v, %v", plan, err)
	}
}

func TestNoServiceBecomesMoreExposed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	oneOf := func(values ...string) string { return values[random.IntN(len(values))] }
	for range 2000 {
		asked, mark := oneOf("", publish), oneOf("", gkeInternal, azureInternal, awsScheme+": internal", "oci.oraclecloud.com/oci-load-balancer-internal: 'true'")
		original := object(t, asked+mark, "selector: {app: web}, type: "+oneOf("ClusterIP", "NodePort", "LoadBalancer")+oneOf("", ", loadBalancerClass: example.com/own"))
		terms := Terms{SourceID: "ours", Cloud: oneOf("", "aws", "azure", "gce", "hcloud"), Bound: random.IntN(2) == 0, Forbidden: random.IntN(4) == 0}
		before := original.DeepCopy()
		plan := OfService(original, nil, terms)
		copied := plan.Object

		source, _, _ := unstructured.NestedString(copied.Object, "spec", "selector", v1alpha1.SourceIDLabel)
		unasked := Reachable(copied) && (asked == "" || terms.Forbidden || !terms.Bound)
		public := mark != "" && isLoadBalancer(copied) && (!keptInternal(plan, terms) || specField(copied, "loadBalancerClass") != "")
		if source != "ours" || unasked || public || !reflect.DeepEqual(before, original) {
			t.Fatalf("on the terms %+v, %v became %v", terms, before, copied)
		}
	}
}

func TestOfIngress(t *testing.T) {
	rules := func(routes ...string) string {
		for i, route := range routes {
			path, service, _ := strings.Cut(route, " ")
			routes[i] = "{path: " + path + ", pathType: Prefix, backend: {service: {name: " + service + ", port: {number: 80}}}}"
		}
		return "rules: [{http: {paths: [" + strings.Join(routes, ",") + "]}}]"
	}
	bound := Terms{Cloud: "aws", Bound: true, Backends: sets.New("web")}
	for _, tc := range []struct {
		name, annotations, spec string
		terms                   Terms
		// want is the copy's spec, or "" for no copy.
		want, withheld string
	}{
		{"nobody asked", "", rules("/ web"), bound, "", ""},
		{"no delegate is bound", publish, rules("/ web"), Terms{Backends: bound.Backends}, "", ""},
		{"the Target forbids it", publish, rules("/ web"), Terms{Forbidden: true}, "", "forbids"},
		{"another Service's path stays behind", publish, rules("/web web", "/admin admin"), bound, rules("/web web"), ""},
		{"or leads nowhere, if ours would get its requests", publish, rules("/ web", "/admin admin"), bound, rules("/ web", "/admin outrigger-not-in-this-cluster"), ""},
		{"so does its default backend", publish, "defaultBackend: {service: {name: admin}}, " + rules("/ web"), bound, rules("/ web"), ""},
		{"nothing is left", publish, rules("/ admin"), bound, "", "none of its Services"},
		{"GKE's internal class on AWS", publish + ingressClass + ": gce-internal", rules("/ web"), bound, "", "marked internal"},
		{"an internal class of one's own", publish, "ingressClassName: nginx-internal, " + rules("/ web"), bound, "", "marked internal"},
		{"an ALB, which is internal by default, on AWS", publish, "ingressClassName: alb, " + rules("/ web"), bound, "ingressClassName: alb, " + rules("/ web"), ""},
	} {
		plan, err := OfIngress(object(t, tc.annotations, tc.spec), nil, tc.terms)
		if err != nil || (plan.Object == nil) != (tc.want == "") || (plan.Withheld == "") != (tc.withheld == "") || !strings.Contains(plan.Withheld, tc.withheld) {
			t.Errorf("%s: got %+v, %v", tc.name, plan, err)
		} else if plan.Object != nil {
			got, _ := yaml.Marshal(plan.Object.Object["spec"])
			if want, _ := yaml.Marshal(object(t, "", tc.want).Object["spec"]); string(got) != string(want) {
				t.Errorf("%s: got\n%swant\n%s", tc.name, got, want)
			}
		}
	}
}
