package cli

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// right is what a command that we might suggest needs. The zero value is none.
type right struct {
	verb, group, resource string
	// namespaced is set if the right is needed only in the pod's namespace.
	namespaced bool
}

var (
	// operate stands for all that join, unjoin, takeover and check need.
	operate             = right{"create", v1alpha1.GroupVersion.Group, "clustertargets", false}
	editClusterPolicies = right{"patch", v1alpha1.GroupVersion.Group, "clusterplacementpolicies", false}
	editPolicies        = right{"patch", v1alpha1.GroupVersion.Group, "placementpolicies", true}
	seeStatus           = right{"get", v1alpha1.GroupVersion.Group, "fleetsummaries", true}
	watchStatus         = right{"watch", v1alpha1.GroupVersion.Group, "fleetsummaries", true}
	listNodes           = right{"list", "", "nodes", false}
	editNodes           = right{"patch", "", "nodes", false}
	editNamespaces      = right{"patch", "", "namespaces", false}
	deletePods          = right{"delete", "", "pods", true}
)

// rights reports whether the user has one.
type rights func(right) bool

// rightsIn asks the API server about each right once, when it is first needed. No answer counts as no.
func (c *Cluster) rightsIn(ctx context.Context, namespace string) rights {
	known := map[right]bool{{}: true}
	return func(r right) bool {
		if _, asked := known[r]; !asked {
			action := &authorizationv1.ResourceAttributes{Verb: r.verb, Group: r.group, Resource: r.resource}
			if r.namespaced {
				action.Namespace = namespace
			}
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: action}}
			known[r] = c.Create(ctx, review) == nil && review.Status.Allowed
		}
		return known[r]
	}
}
