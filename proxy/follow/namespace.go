package follow

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// grantTimeout is how long an agent gets to open a namespace that this source has just created.
const grantTimeout = 5 * time.Second

// EnterNamespace is for an offer that was forbidden, or whose namespace is missing. It creates
// the namespace if the target allows that, and returns a *copies.Refusal if it is not open.
func (o *Outpost) EnterNamespace(ctx context.Context, name string, missing bool, progress func()) error {
	// The pods of a burst wait for the first, which may be creating it.
	unlock, err := o.locks.lock(ctx, copies.Ref{Namespace: name})
	if err != nil {
		return err
	}
	defer unlock()
	if open, err := o.mayOffer(ctx, name); err != nil || open && !missing {
		return err
	}
	closed := &copies.Refusal{Cause: errors.New(opening.Closed(name))}
	self, err := o.whoAmI(ctx)
	if err != nil {
		return err
	}
	// It gets no label of the source's, because some, such as those of Pod Security, grant privileges.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: o.session.Labels, Annotations: map[string]string{v1alpha1.CreatedByAnnotation: self.User}}}
	deadline := time.Now().Add(grantTimeout)
	switch _, err = o.clientset.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); {
	case apierror.IsRefusal(err):
		return closed
	case apierrors.IsAlreadyExists(err):
		deadline = time.Time{}
	case err != nil:
		return err
	}
	for {
		open, err := o.mayOffer(ctx, name)
		switch {
		case err != nil:
			return err
		case open:
			return o.addDefaultAccount(ctx, name)
		case time.Now().After(deadline):
			return closed
		}
		progress()
		time.Sleep(50 * time.Millisecond)
	}
}

// addDefaultAccount makes what the target would make a moment later, refusing the pod meanwhile.
func (o *Outpost) addDefaultAccount(ctx context.Context, namespace string) error {
	account := &corev1.ServiceAccount{}
	copies.SetMetadata(account, &metav1.ObjectMeta{Namespace: namespace, Name: copies.DefaultAccount}, copies.Marks{Labels: o.session.Labels}, nil)
	_, err := o.clientset.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

func (o *Outpost) mayOffer(ctx context.Context, namespace string) (bool, error) {
	review, err := o.clientset.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "create", Group: v1alpha1.GroupVersion.Group, Resource: "podchaperons"},
	}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

func (o *Outpost) isClosed(ctx context.Context, namespace string) bool {
	open, err := o.mayOffer(ctx, namespace)
	return err == nil && !open
}

// whoAmI returns the user that the target takes this source for.
func (o *Outpost) whoAmI(ctx context.Context) (copies.Publisher, error) {
	if self := o.self.Load(); self != nil {
		return *self, nil
	}
	review, err := o.clientset.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return copies.Publisher{}, err
	}
	self := copies.Publisher{User: review.Status.UserInfo.Username, Groups: review.Status.UserInfo.Groups}
	o.self.Store(&self)
	return self, nil
}
