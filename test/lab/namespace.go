package lab

import (
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// OpenNamespace creates an enabled namespace, and returns when pods could be created in it,
// and the sources that are joined may use it.
func (c *Cluster) OpenNamespace(ctx context.Context, name string) error {
	if err := c.ensureNamespace(ctx, name, map[string]string{v1alpha1.EnabledLabel: "true"}); err != nil {
		return err
	}
	// The controller manager would make it a moment later.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "default"}}
	if err := c.Client.Create(ctx, account); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	if !slices.ContainsFunc(c.replicasOf(Agent), func(r *replica) bool { _, active := r.Active(); return active }) {
		return nil
	}
	var sources v1alpha1.ClusterSourceList
	if err := c.Client.List(ctx, &sources); err != nil {
		return err
	}
	return forEach(ctx, sources.Items, func(ctx context.Context, source v1alpha1.ClusterSource) error {
		user := source.Spec.UserName
		if account := source.Spec.ServiceAccount; account != nil {
			user = serviceaccount.MakeUsername(account.Namespace, account.Name)
		}
		return waitFor(ctx, fmt.Sprintf("namespace %s of %s to be open", name, c.Name), func(ctx context.Context) error {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               user,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: name, Verb: "create", Group: v1alpha1.GroupVersion.Group, Resource: "podchaperons"},
			}}
			if err := c.Client.Create(ctx, review); err != nil || review.Status.Allowed {
				return err
			}
			return fmt.Errorf("%s may not offer pods there", user)
		})
	})
}
