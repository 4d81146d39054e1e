package grants

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// upgrade labels the namespaces that are in use, once, in a cluster whose ClusterSources had
// every namespace. A cluster that has granted nothing yet only gets the mark.
func (r *reconciler) upgrade(ctx context.Context) error {
	binding, err := r.clusterBinding(ctx, sourceRole)
	if err != nil {
		return err
	}
	if !opening.Upgraded(binding) && !r.upgraded.Load() && len(binding.Subjects) > 0 {
		if err := r.openNamespacesInUse(ctx); err != nil {
			return fmt.Errorf("open the namespaces that are in use: %w", err)
		}
	}
	r.upgraded.Store(true)
	if opening.Upgraded(binding) {
		return nil
	}
	metav1.SetMetaDataAnnotation(&binding.ObjectMeta, opening.UpgradedAnnotation, "true")
	return r.client.Update(ctx, binding, client.FieldOwner(manager))
}

func (r *reconciler) openNamespacesInUse(ctx context.Context) error {
	namespaces, err := opening.AtUpgrade(ctx, r.live, r.ClusterID, r.Namespace)
	label := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, v1alpha1.EnabledLabel))
	for _, name := range sets.List(namespaces) {
		ctrl.LoggerFrom(ctx).Info("Opening a namespace that ClusterSources use", "namespace", name)
		if patchErr := r.client.Patch(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, label); apierror.IsRefusal(patchErr) {
			ctrl.LoggerFrom(ctx).Error(patchErr, "The cluster refuses that, so the namespace is closed", "namespace", name)
		} else {
			err = errors.Join(err, client.IgnoreNotFound(patchErr))
		}
	}
	return err
}
