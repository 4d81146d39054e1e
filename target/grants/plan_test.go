package grants

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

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
	namespace := func(name, enabled, creator string) corev1.Namespace {
		n := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.CreatedByAnnotation: creator}}}
		if enabled != "" {
			n.Labels = map[string]string{v1alpha1.EnabledLabel: enabled}
		}
		return n
	}
	got := planFor(facts{
		clusterSources: []v1alpha1.ClusterSource{
			{ObjectMeta: metav1.ObjectMeta{Name: "hub"}, Spec: v1alpha1.ClusterSourceSpec{ServiceAccount: &v1alpha1.ServiceAccountReference{Namespace: "ops", Name: "hub"}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Spec: v1alpha1.ClusterSourceSpec{UserName: "edge"}},
			{ObjectMeta: leaving, Spec: v1alpha1.ClusterSourceSpec{UserName: "old"}},
		},
		sources: []v1alpha1.Source{
			{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "ana"}, Spec: v1alpha1.SourceSpec{UserName: "ana"}},
			{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "lab"}, Spec: v1alpha1.SourceSpec{ServiceAccountName: "lab"}},
			{ObjectMeta: leaving, Spec: v1alpha1.SourceSpec{UserName: "old"}},
		},
		namespaces: []corev1.Namespace{
			namespace("kube-system", "", ""), namespace("ml", "", ""), namespace("open", "true", ""), namespace("busy", "", ""),
			namespace("made", "", "system:serviceaccount:ops:hub"), namespace("made-and-closed", "false", "edge"),
		},
		occupied: sets.New("busy"),
	})

	hub, edge := account("ops", "hub"), user("edge")
	if diff := cmp.Diff(map[string][]rbacv1.Subject{sourceRole: {hub, edge}, readerRole: {account("ml", "lab"), hub, user("ana"), edge}}, got.clusterWide); diff != "" {
		t.Errorf("in the whole cluster (-want +got):\n%s", diff)
	}
	bindings := map[string][]rbacv1.Subject{}
	for key, grant := range got.bindings {
		if bindings[key.String()] = grant.subjects; len(grant.owners) != len(grant.subjects) {
			t.Errorf("%s has the owners %v", key, grant.owners)
		}
	}
	if diff := cmp.Diff(map[string][]rbacv1.Subject{
		"ml/outrigger-source": {account("ml", "lab"), user("ana")}, "open/outrigger-source": {hub, edge},
		"made/outrigger-source": {hub}, "busy/outrigger-source-closing": {hub, edge},
	}, bindings); diff != "" {
		t.Errorf("in namespaces (-want +got):\n%s", diff)
	}
}

func TestNextStep(t *testing.T) {
	granted := grant{subjects: []rbacv1.Subject{user("ana")}, owners: []metav1.OwnerReference{{UID: "1"}}}
	binding := func(edit func(*rbacv1.RoleBinding)) *rbacv1.RoleBinding {
		b := &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: sourceRole, Labels: map[string]string{managedByLabel: manager}, OwnerReferences: []metav1.OwnerReference{{UID: "1"}}},
			RoleRef:    roleRef(namespaceRole),
			Subjects:   []rbacv1.Subject{user("ana")},
		}
		edit(b)
		return b
	}
	inPlace := binding(func(*rbacv1.RoleBinding) {})
	unlabelled := binding(func(b *rbacv1.RoleBinding) { b.Labels = nil })

	for name, tc := range map[string]struct {
		grant grant
		have  *rbacv1.RoleBinding
		want  step
	}{
		"missing":                        {granted, nil, stepApply},
		"in place":                       {granted, inPlace, stepNone},
		"an extra subject":               {granted, binding(func(b *rbacv1.RoleBinding) { b.Subjects = append(b.Subjects, user("eve")) }), stepApply},
		"a Source that was made again":   {granted, binding(func(b *rbacv1.RoleBinding) { b.OwnerReferences[0].UID = "0" }), stepApply},
		"the label was removed":          {granted, unlabelled, stepApply},
		"another role":                   {granted, binding(func(b *rbacv1.RoleBinding) { b.RoleRef = roleRef("view") }), stepReplace},
		"the last Source is gone":        {grant{}, inPlace, stepDelete},
		"no Source, and not the agent's": {grant{}, unlabelled, stepNone},
	} {
		if got := nextStep(tc.grant, tc.have); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}
