package grants

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	rbacv1ac "k8s.io/client-go/applyconfigurations/rbac/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

type reconciler struct {
	client          client.Client
	clusterBindings map[string]client.Reader
}

// Reconcile writes every binding that it can: one that fails holds up no other.
func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var (
		clusterSources v1alpha1.ClusterSourceList
		sources        v1alpha1.SourceList
		bindings       rbacv1.RoleBindingList
	)
	if err := errors.Join(r.client.List(ctx, &clusterSources), r.client.List(ctx, &sources), r.client.List(ctx, &bindings)); err != nil {
		return ctrl.Result{}, err
	}
	want := planFor(clusterSources.Items, sources.Items)

	readerErr := r.syncClusterBinding(ctx, readerRole, want.clusterWide[readerRole])
	everywhereErr := r.syncClusterBinding(ctx, sourceRole, want.clusterWide[sourceRole])
	namespaceErrs := r.syncNamespaces(ctx, want.namespaces, bindings.Items)

	errs := slices.AppendSeq([]error{readerErr, everywhereErr}, maps.Values(namespaceErrs))
	for i := range clusterSources.Items {
		source := &clusterSources.Items[i]
		errs = append(errs, r.report(ctx, source, &source.Status, cmp.Or(everywhereErr, readerErr)))
	}
	for i := range sources.Items {
		source := &sources.Items[i]
		errs = append(errs, r.report(ctx, source, &source.Status, cmp.Or(namespaceErrs[source.Namespace], readerErr)))
	}
	// A conflict means that the cache is behind, and so that an event is on its way.
	return ctrl.Result{}, errors.Join(slices.DeleteFunc(errs, apierrors.IsConflict)...)
}

func (r *reconciler) syncClusterBinding(ctx context.Context, role string, subjects []rbacv1.Subject) error {
	var binding rbacv1.ClusterRoleBinding
	switch err := r.clusterBindings[role].Get(ctx, client.ObjectKey{Name: role}, &binding); {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("ClusterRoleBinding %s is missing: restore it with helm upgrade", role)
	case err != nil:
		return fmt.Errorf("read ClusterRoleBinding %s: %w", role, err)
	case binding.RoleRef != roleRef(role):
		return fmt.Errorf("ClusterRoleBinding %s binds the role %s: delete it, and restore it with helm upgrade", role, binding.RoleRef.Name)
	case slices.Equal(binding.Subjects, subjects):
		return nil
	}
	binding.Subjects = subjects
	if err := r.client.Update(ctx, &binding, client.FieldOwner(manager)); err != nil {
		return fmt.Errorf("update ClusterRoleBinding %s: %w", role, err)
	}
	return nil
}

// syncNamespaces returns the failures, by namespace.
func (r *reconciler) syncNamespaces(ctx context.Context, want map[string]namespaceGrant, bindings []rbacv1.RoleBinding) map[string]error {
	have := map[string]*rbacv1.RoleBinding{}
	for namespace := range want {
		have[namespace] = nil
	}
	for i, binding := range bindings {
		if binding.Name == sourceRole {
			have[binding.Namespace] = &bindings[i]
		}
	}
	failures := map[string]error{}
	for namespace, binding := range have {
		if err := r.syncNamespace(ctx, namespace, want[namespace], binding); err != nil {
			failures[namespace] = fmt.Errorf("write RoleBinding %s/%s: %w", namespace, sourceRole, err)
		}
	}
	return failures
}

func (r *reconciler) syncNamespace(ctx context.Context, namespace string, want namespaceGrant, have *rbacv1.RoleBinding) error {
	next := nextStep(want, have)
	if next == stepDelete || next == stepReplace {
		if err := r.client.Delete(ctx, have, client.Preconditions{UID: &have.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if next == stepApply || next == stepReplace {
		// Unlike a create, an apply names its object, so RBAC can hold the agent to this one.
		return r.client.Apply(ctx, roleBinding(namespace, want), client.FieldOwner(manager), client.ForceOwnership)
	}
	return nil
}

func roleBinding(namespace string, grant namespaceGrant) *rbacv1ac.RoleBindingApplyConfiguration {
	role := roleRef(sourceRole)
	binding := rbacv1ac.RoleBinding(sourceRole, namespace).
		WithLabels(map[string]string{managedByLabel: manager}).
		WithRoleRef(rbacv1ac.RoleRef().WithAPIGroup(role.APIGroup).WithKind(role.Kind).WithName(role.Name))
	for _, s := range grant.subjects {
		binding.WithSubjects(rbacv1ac.Subject().WithAPIGroup(s.APIGroup).WithKind(s.Kind).WithNamespace(s.Namespace).WithName(s.Name))
	}
	for _, name := range slices.Sorted(maps.Keys(grant.owners)) {
		binding.WithOwnerReferences(metav1ac.OwnerReference().
			WithAPIVersion(v1alpha1.GroupVersion.String()).WithKind("Source").WithName(name).WithUID(grant.owners[name]))
	}
	return binding
}

// report sets Ready on a Source or ClusterSource, of which status is a part.
func (r *reconciler) report(ctx context.Context, source client.Object, status *v1alpha1.SourceStatus, failure error) error {
	if source.GetDeletionTimestamp() != nil || apierrors.IsConflict(failure) {
		return nil
	}
	if !meta.SetStatusCondition(&status.Conditions, readyCondition(source.GetGeneration(), failure)) {
		return nil
	}
	if err := r.client.Status().Update(ctx, source); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("update the status of source %s: %w", client.ObjectKeyFromObject(source), err)
	}
	return nil
}
