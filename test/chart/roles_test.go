package chart

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

func TestWhatKubernetesOwnRolesGain(t *testing.T) {
	// gains returns the resources on which a role gains a verb.
	gains := func(rendered manifests, role, verb string) string {
		var resources []string
		for key, object := range rendered {
			if object.GetLabels()["rbac.authorization.k8s.io/aggregate-to-"+role] != "true" {
				continue
			}
			for _, rule := range get[rbacv1.ClusterRole](t, rendered, key).Rules {
				if slices.Contains(rule.Verbs, verb) || slices.Contains(rule.Verbs, rbacv1.VerbAll) {
					resources = append(resources, rule.Resources...)
				}
			}
		}
		return strings.Join(slices.Sorted(slices.Values(resources)), " ")
	}
	rendered, locked := render(t), render(t, "--set=source.tenantsWritePolicies=false")
	expect(t, "view reads", "fleetsummaries groupplacements placementpolicies targets", gains(rendered, "view", "get"))
	expect(t, "admin reads", "fleetsummaries groupplacements placementpolicies sources targets", gains(rendered, "admin", "get"))
	for _, verb := range []string{"create", "update", "patch", "delete"} {
		expect(t, "view may "+verb, "", gains(rendered, "view", verb))
		for _, role := range []string{"edit", "admin"} {
			expect(t, role+" may "+verb, "placementpolicies", gains(rendered, role, verb))
			expect(t, role+" may still "+verb, "", gains(locked, role, verb))
		}
	}
}
