package grants

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	rbacv1ac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// writers bounds the concurrent writes, of which a new ClusterSource takes one for each open namespace.
const writers = 8

type reconciler struct {
	*Gate
	client client.Client
	live   client.Reader
	// clusterBindings and bindings each show the objects of one name.
	clusterBindings, bindings map[string]client.Reader
}

// Reconcile writes every binding that it can: one that fails holds up no other.
func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	// If this fails, nothing below gives away more than it should.
	upgradeErr := r.upgrade(ctx)
	f, err := r.gather(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	want := planFor(f)
	readerErr := r.syncClusterBinding(ctx, readerRole, want.clusterWide[readerRole])
	everywhereErr := cmp.Or(upgradeErr, r.syncClusterBinding(ctx, sourceRole, want.clusterWide[sourceRole]))
	failures, err := r.syncBindings(ctx, want.bindings)
	if err != nil {
		return ctrl.Result{}, err
	}

	errs := slices.AppendSeq([]error{readerErr, everywhereErr}, maps.Values(failures))
	for i := range f.clusterSources {
		source := &f.clusterSources[i]
		errs = append(errs, r.report(ctx, source, &source.Status, cmp.Or(everywhereErr, readerErr, failures[source.UID])))
	}
	for i := range f.sources {
		source := &f.sources[i]
		errs = append(errs, r.report(ctx, source, &source.Status, cmp.Or(failures[source.UID], readerErr)))
	}
	// A conflict means that the cache is behind, and so that an event is on its way.
	return ctrl.Result{}, errors.Join(slices.DeleteFunc(errs, apierrors.IsConflict)...)
}

func (r *reconciler) gather(ctx context.Context) (facts, error) {
	var (
		clusterSources v1alpha1.ClusterSourceList
		sources        v1alpha1.SourceList
		namespaces     corev1.NamespaceList
		chaperons      v1alpha1.PodChaperonList
	)
	err := errors.Join(r.client.List(ctx, &clusterSources), r.client.List(ctx, &sources),
		r.client.List(ctx, &namespaces, client.UnsafeDisableDeepCopy), r.client.List(ctx, &chaperons, client.UnsafeDisableDeepCopy))
	f := facts{clusterSources.Items, sources.Items, namespaces.Items, sets.New[string]()}
	for i := range chaperons.Items {
		if chaperon := &chaperons.Items[i]; err == nil && !f.occupied.Has(chaperon.Namespace) {
			var closed bool
			if closed, err = r.closedTo(ctx, r.client, chaperon); closed {
				f.occupied.Insert(chaperon.Namespace)
			}
		}
	}
	return f, err
}

func (r *reconciler) clusterBinding(ctx context.Context, role string) (*rbacv1.ClusterRoleBinding, error) {
	var binding rbacv1.ClusterRoleBinding
	switch err := r.clusterBindings[role].Get(ctx, client.ObjectKey{Name: role}, &binding); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("ClusterRoleBinding %s is missing: restore it with helm upgrade", role)
	case err != nil:
		return nil, fmt.Errorf("read ClusterRoleBinding %s: %w", role, err)
	case binding.RoleRef != roleRef(role):
		return nil, fmt.Errorf("ClusterRoleBinding %s binds the role %s: delete it, and restore it with helm upgrade", role, binding.RoleRef.Name)
	}
	return &binding, nil
}

func (r *reconciler) syncClusterBinding(ctx context.Context, role string, subjects []rbacv1.Subject) error {
	binding, err := r.clusterBinding(ctx, role)
	if err != nil || slices.Equal(binding.Subjects, subjects) {
		return err
	}
	binding.Subjects = subjects
	if err := r.client.Update(ctx, binding, client.FieldOwner(manager)); err != nil {
		return fmt.Errorf("update ClusterRoleBinding %s: %w", role, err)
	}
	return nil
}

// syncBindings returns a failure for each source that lacks a binding, by its UID, and any other under "".
func (r *reconciler) syncBindings(ctx context.Context, want map[types.NamespacedName]grant) (map[types.UID]error, error) {
	have := map[types.NamespacedName]*rbacv1.RoleBinding{}
	for key := range want {
		have[key] = nil
	}
	for _, reader := range r.bindings {
		var list rbacv1.RoleBindingList
		if err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for i := range list.Items {
			have[client.ObjectKeyFromObject(&list.Items[i])] = &list.Items[i]
		}
	}
	// In order, so that a source's condition names the same failure each time.
	keys := slices.SortedFunc(maps.Keys(have), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
	errs := make([]error, len(keys))
	workqueue.ParallelizeUntil(ctx, writers, len(keys), func(i int) { errs[i] = r.syncBinding(ctx, keys[i], want[keys[i]], have[keys[i]]) })

	failures := map[types.UID]error{}
	for i, key := range keys {
		// A namespace that is being deleted takes no new binding, and no pod either.
		if errs[i] == nil || apierrors.IsNotFound(errs[i]) || apierrors.HasStatusCause(errs[i], corev1.NamespaceTerminatingCause) {
			continue
		}
		failures[""] = fmt.Errorf("write RoleBinding %s: %w", key, errs[i])
		for _, owner := range want[key].owners {
			failures[owner.UID] = failures[""]
		}
	}
	return failures, nil
}

func (r *reconciler) syncBinding(ctx context.Context, key types.NamespacedName, want grant, have *rbacv1.RoleBinding) error {
	next := nextStep(want, have)
	if next == stepDelete || next == stepReplace {
		if err := r.client.Delete(ctx, have, client.Preconditions{UID: &have.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if next == stepApply || next == stepReplace {
		// Unlike a create, an apply names its object, so RBAC can hold the agent to this one.
		return r.client.Apply(ctx, roleBinding(key, want), client.FieldOwner(manager), client.ForceOwnership)
	}
	return nil
}

func roleBinding(key types.NamespacedName, want grant) *rbacv1ac.RoleBindingApplyConfiguration {
	role := roleRef(roleOf[key.Name])
	binding := rbacv1ac.RoleBinding(key.Name, key.Namespace).
		WithLabels(map[string]string{managedByLabel: manager}).
		WithRoleRef(rbacv1ac.RoleRef().WithAPIGroup(role.APIGroup).WithKind(role.Kind).WithName(role.Name))
	for _, s := range want.subjects {
		binding.WithSubjects(rbacv1ac.Subject().WithAPIGroup(s.APIGroup).WithKind(s.Kind).WithNamespace(s.Namespace).WithName(s.Name))
	}
	for _, owner := range want.owners {
		binding.WithOwnerReferences(metav1ac.OwnerReference().WithAPIVersion(owner.APIVersion).WithKind(owner.Kind).WithName(owner.Name).WithUID(owner.UID))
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
