package chart

import (
	"context"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/nodegroups"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/lab"
)

func clusterSubjects(t *testing.T, c *lab.Cluster) []rbacv1.Subject {
	t.Helper()
	return eventuallyObject(t, c, "", "outrigger-source", func(*rbacv1.ClusterRoleBinding) bool { return true }).Subjects
}

type action = authorizationv1.ResourceAttributes

func offer(namespace string) action {
	return action{Verb: "create", Group: "outrigger.dev", Resource: "podchaperons", Namespace: namespace}
}

func testGrants(t *testing.T, c *lab.Cluster) {
	may := func(want bool, user string, actions ...action) {
		t.Helper()
		for _, a := range actions {
			eventually(t, func(ctx context.Context) error {
				review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &a}}
				if err := c.Client.Create(ctx, review); err != nil || review.Status.Allowed == want {
					return err
				}
				return fmt.Errorf("%s may %+v: %t", user, a, !want)
			})
		}
	}
	readSummary := action{Verb: "watch", Group: "outrigger.dev", Resource: "clustersummaries"}
	readLease := action{Verb: "get", Group: "coordination.k8s.io", Resource: "leases", Namespace: namespace, Name: "outrigger-agent"}
	answer := action{Verb: "update", Group: "outrigger.dev", Resource: "podchaperons", Subresource: "status", Namespace: "open"}

	createNamespace(t, c, "ml", nil)
	createNamespace(t, c, "open", map[string]string{v1alpha1.EnabledLabel: "true"})
	hub := &v1alpha1.ClusterSource{ObjectMeta: metav1.ObjectMeta{Name: "hub"}, Spec: v1alpha1.ClusterSourceSpec{UserName: "hub"}}
	ana := &v1alpha1.Source{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "ana"}, Spec: v1alpha1.SourceSpec{UserName: "ana"}}
	bot := &v1alpha1.Source{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "bot"}, Spec: v1alpha1.SourceSpec{ServiceAccountName: "bot"}}
	for _, source := range []client.Object{hub, ana, bot} {
		must(t, c.Client.Create(t.Context(), source))
	}
	eventuallyObject(t, c, "ml", "ana", func(s *v1alpha1.Source) bool { return meta.IsStatusConditionTrue(s.Status.Conditions, "Ready") })
	may(true, "hub", offer("open"), readSummary, readLease, action{Verb: "watch", Group: "outrigger.dev", Resource: "podchaperons"})
	may(false, "hub", offer("ml"), offer("default"), action{Verb: "get", Resource: "secrets", Namespace: "kube-system"},
		action{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: "kube-system"}, action{Verb: "patch", Resource: "namespaces"})
	may(true, "ana", offer("ml"), readSummary, readLease)
	may(false, "ana", offer("default"))
	may(false, "hub", answer, action{Verb: "create", Resource: "pods", Namespace: "open"})
	may(true, "system:serviceaccount:ops:outrigger-agent", action{Verb: "watch", Resource: "configmaps", Namespace: "kube-system", Name: nodegroups.StatusName})
	may(false, "system:serviceaccount:ops:outrigger-agent",
		action{Verb: "watch", Resource: "configmaps", Namespace: "kube-system"},
		action{Verb: "bind", Group: rbacv1.GroupName, Resource: "clusterroles", Name: "admin"},
		action{Verb: "create", Group: rbacv1.GroupName, Resource: "rolebindings", Namespace: "ml"})

	t.Log("Drift is repaired")
	binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "outrigger-source"}}
	clusterBinding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "outrigger-source"}}
	for _, object := range []client.Object{binding, clusterBinding} {
		must(t, c.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"subjects": [{"kind": "User", "name": "eve"}]}`))))
	}
	eventuallyObject(t, c, "", clusterBinding.Name, func(b *rbacv1.ClusterRoleBinding) bool { return len(b.Subjects) == 1 && b.Subjects[0].Name == "hub" })
	repaired := func(b *rbacv1.RoleBinding) bool { return len(b.Subjects) == 2 }
	must(t, c.Client.Delete(t.Context(), eventuallyObject(t, c, "ml", binding.Name, repaired)))
	eventuallyObject(t, c, "ml", binding.Name, repaired)

	t.Log("Ready says what is missing")
	must(t, c.Client.Delete(t.Context(), clusterBinding))
	eventuallyObject(t, c, "", "hub", func(s *v1alpha1.ClusterSource) bool {
		return meta.IsStatusConditionFalse(s.Status.Conditions, "Ready") && strings.Contains(s.Status.Conditions[0].Message, "helm upgrade")
	})
	clusterBinding.ResourceVersion, clusterBinding.UID, clusterBinding.ManagedFields = "", "", nil
	must(t, c.Client.Create(t.Context(), clusterBinding))
	eventuallyObject(t, c, "", "hub", func(s *v1alpha1.ClusterSource) bool { return meta.IsStatusConditionTrue(s.Status.Conditions, "Ready") })

	t.Log("A grant goes with its source")
	must(t, c.Client.Delete(t.Context(), hub))
	must(t, c.Client.Delete(t.Context(), ana))
	may(false, "hub", offer("open"), readSummary)
	may(false, "ana", offer("ml"), readSummary)
	may(true, "system:serviceaccount:ml:bot", offer("ml"))
	must(t, c.Client.Delete(t.Context(), bot))
	may(false, "system:serviceaccount:ml:bot", offer("ml"))
}
