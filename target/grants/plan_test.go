package grants

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func user(name string) rbacv1.Subject {
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: "User", Name: name}
}

func account(namespace, name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: "ServiceAccount", Namespace: namespace, Name: name}
}

func TestPlanFor(t *testing.T) {
	leaving := metav1.ObjectMeta{Namespace: "gone", DeletionTimestamp: &metav1.Time{}}
	got := planFor([]v1alpha1.ClusterSource{
		{Spec: v1alpha1.ClusterSourceSpec{UserName: "hub", ServiceAccount: &v1alpha1.ServiceAccountReference{Namespace: "ops", Name: "hub"}}},
		{Spec: v1alpha1.ClusterSourceSpec{UserName: "hub"}},
		{ObjectMeta: leaving, Spec: v1alpha1.ClusterSourceSpec{UserName: "old"}},
	}, []v1alpha1.Source{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "a", UID: "1"}, Spec: v1alpha1.SourceSpec{UserName: "ana"}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "b", UID: "2"}, Spec: v1alpha1.SourceSpec{ServiceAccountName: "lab"}},
		{ObjectMeta: leaving, Spec: v1alpha1.SourceSpec{UserName: "old"}},
	})
	want := plan{
		clusterWide: map[string][]rbacv1.Subject{
			sourceRole: {account("ops", "hub"), user("hub")},
			readerRole: {account("ml", "lab"), account("ops", "hub"), user("ana"), user("hub")},
		},
		namespaces: map[string]namespaceGrant{
			"ml": {subjects: []rbacv1.Subject{account("ml", "lab"), user("ana")}, owners: map[string]types.UID{"a": "1", "b": "2"}},
		},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(plan{}, namespaceGrant{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNextStep(t *testing.T) {
	grant := namespaceGrant{subjects: []rbacv1.Subject{user("ana")}, owners: map[string]types.UID{"a": "1"}}
	binding := func(edit func(*rbacv1.RoleBinding)) *rbacv1.RoleBinding {
		b := &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{managedByLabel: manager}, OwnerReferences: []metav1.OwnerReference{{UID: "1"}}},
			RoleRef:    roleRef(sourceRole),
			Subjects:   []rbacv1.Subject{user("ana")},
		}
		edit(b)
		return b
	}
	inPlace := binding(func(*rbacv1.RoleBinding) {})
	unlabelled := binding(func(b *rbacv1.RoleBinding) { b.Labels = nil })

	for name, tc := range map[string]struct {
		grant namespaceGrant
		have  *rbacv1.RoleBinding
		want  step
	}{
		"missing":                        {grant, nil, stepApply},
		"in place":                       {grant, inPlace, stepNone},
		"an extra subject":               {grant, binding(func(b *rbacv1.RoleBinding) { b.Subjects = append(b.Subjects, user("eve")) }), stepApply},
		"a Source that was made again":   {grant, binding(func(b *rbacv1.RoleBinding) { b.OwnerReferences[0].UID = "0" }), stepApply},
		"the label was removed":          {grant, unlabelled, stepApply},
		"another role":                   {grant, binding(func(b *rbacv1.RoleBinding) { b.RoleRef = roleRef("view") }), stepReplace},
		"the last Source is gone":        {namespaceGrant{}, inPlace, stepDelete},
		"no Source, and not the agent's": {namespaceGrant{}, unlabelled, stepNone},
	} {
		if got := nextStep(tc.grant, tc.have); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}
