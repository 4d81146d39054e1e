package grants

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// The chart makes these ClusterRoles. The agent may bind no others.
const (
	// sourceRole is what a ClusterSource may do in the whole cluster. It has a ClusterRoleBinding
	// of its name, which is also that of the RoleBindings of namespaceRole.
	sourceRole = names.SourceRole
	// readerRole reads the summary and the agent's heartbeat. It has a ClusterRoleBinding of its name.
	readerRole = "outrigger-source-reader"
	// namespaceRole offers pods in one namespace.
	namespaceRole = "outrigger-source-namespace"
	// closingRole stops the pods that were left in a namespace when it was closed. It has RoleBindings of its name.
	closingRole = "outrigger-source-closing"
)

// roleOf gives the role of each name that a RoleBinding of ours can have.
var roleOf = map[string]string{sourceRole: namespaceRole, closingRole: closingRole}

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	manager        = names.Agent
)

// facts are what the grants follow from.
type facts struct {
	clusterSources []v1alpha1.ClusterSource
	sources        []v1alpha1.Source
	namespaces     []corev1.Namespace
	// occupied are the namespaces that are closed, and still have a ClusterSource's chaperon.
	occupied sets.Set[string]
}

// plan is who should hold which role.
type plan struct {
	// clusterWide holds the subjects of the two ClusterRoleBindings, by role.
	clusterWide map[string][]rbacv1.Subject
	// bindings holds the RoleBindings.
	bindings map[types.NamespacedName]grant
}

// grant is one RoleBinding.
type grant struct {
	subjects []rbacv1.Subject
	// owners are the Sources and ClusterSources. The garbage collector thus revokes the
	// last one's grant even when the agent is gone.
	owners []metav1.OwnerReference
}

func planFor(f facts) plan {
	p := plan{bindings: map[types.NamespacedName]grant{}}
	give := func(namespace, binding, kind string, owner metav1.Object, named []rbacv1.Subject) {
		key := types.NamespacedName{Namespace: namespace, Name: binding}
		p.bindings[key] = grant{
			subjects: canonical(p.bindings[key].subjects, named),
			owners:   append(p.bindings[key].owners, metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Name: owner.GetName(), UID: owner.GetUID()}),
		}
	}
	var everywhere, readers []rbacv1.Subject
	for _, source := range f.clusterSources {
		if source.DeletionTimestamp != nil {
			continue
		}
		named := subjects(source.Spec.UserName, source.Spec.ServiceAccount)
		everywhere = append(everywhere, named...)
		for i := range f.namespaces {
			switch namespace := &f.namespaces[i]; {
			case opening.ToAll(namespace), includes(named, opening.Creator(namespace)):
				give(namespace.Name, sourceRole, "ClusterSource", &source, named)
			case f.occupied.Has(namespace.Name):
				give(namespace.Name, closingRole, "ClusterSource", &source, named)
			}
		}
	}
	for _, source := range f.sources {
		if source.DeletionTimestamp == nil {
			named := subjects(source.Spec.UserName, &v1alpha1.ServiceAccountReference{Namespace: source.Namespace, Name: source.Spec.ServiceAccountName})
			readers = append(readers, named...)
			give(source.Namespace, sourceRole, "Source", &source, named)
		}
	}
	p.clusterWide = map[string][]rbacv1.Subject{sourceRole: canonical(everywhere), readerRole: canonical(everywhere, readers)}
	return p
}

func includes(subjects []rbacv1.Subject, user string) bool {
	return slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
		if s.Kind == rbacv1.ServiceAccountKind {
			return serviceaccount.MatchesUsername(s.Namespace, s.Name, user)
		}
		return s.Name == user
	})
}

// subjects spells them as the API server stores them, so that they compare equal.
func subjects(userName string, account *v1alpha1.ServiceAccountReference) []rbacv1.Subject {
	var named []rbacv1.Subject
	if userName != "" {
		named = append(named, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: userName})
	}
	if account != nil && account.Name != "" {
		named = append(named, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name})
	}
	return named
}

func canonical(lists ...[]rbacv1.Subject) []rbacv1.Subject {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b rbacv1.Subject) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(all)
}

func roleRef(role string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
}

// step is the next write to a RoleBinding.
type step string

const (
	stepNone   step = "none"
	stepApply  step = "apply"
	stepDelete step = "delete"
	// stepReplace deletes and applies, because a binding's role cannot change.
	stepReplace step = "replace"
)

// nextStep compares a grant, which is empty if nobody should have it, with its RoleBinding,
// which may be nil.
func nextStep(want grant, have *rbacv1.RoleBinding) step {
	wanted := len(want.owners) > 0
	ours := have != nil && have.Labels[managedByLabel] == manager
	switch {
	case !wanted && ours:
		return stepDelete
	case !wanted:
		return stepNone
	case have == nil:
		return stepApply
	case have.RoleRef != roleRef(roleOf[have.Name]):
		return stepReplace
	case !ours || !slices.Equal(have.Subjects, want.subjects) || !ownedByAll(have, want.owners):
		return stepApply
	}
	return stepNone
}

func ownedByAll(binding *rbacv1.RoleBinding, owners []metav1.OwnerReference) bool {
	for _, owner := range owners {
		if !slices.ContainsFunc(binding.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID }) {
			return false
		}
	}
	return true
}

// readyCondition reports on a source, given the failure, if any, of the
// bindings that it needs.
func readyCondition(generation int64, failure error) metav1.Condition {
	condition := metav1.Condition{
		Type: v1alpha1.ConditionReady, ObservedGeneration: generation,
		Status: metav1.ConditionTrue, Reason: "Granted", Message: "The source may offer pods.",
	}
	if failure != nil {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "BindingFailed", failure.Error()
	}
	return condition
}
