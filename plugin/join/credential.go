package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// connectionOf returns the source's own way into a target, or nil if that has no kubeconfig that
// can be used from here.
func connectionOf(ctx context.Context, source client.Reader, target declared.Target) (*rest.Config, error) {
	if target.Spec.KubeconfigSecret == nil {
		return nil, nil
	}
	var secret corev1.Secret
	if err := source.Get(ctx, target.Secret(), &secret); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return connectionIn(&secret, *target.Spec.KubeconfigSecret), nil
}

func connectionIn(secret *corev1.Secret, ref v1alpha1.KubeconfigSecret) *rest.Config {
	ref.Key = cmp.Or(ref.Key, kubeconfig.DefaultKey)
	// The target's status says what is wrong with one that cannot be read.
	config, _ := kubeconfig.FromSecret(secret, &ref, nil)
	return config
}

// RestoredFrom returns the source that a target was joined to, or "" if that is this one.
func RestoredFrom(ctx context.Context, source client.Reader, self types.UID, target declared.Target) (types.UID, error) {
	connection, err := connectionOf(ctx, source, target)
	if joined := target.JoinedTo(connection); joined != self {
		return joined, err
	}
	return "", err
}

// refuseIfRestored keeps a command from acting as the source that this one only resembles.
func (j *joiner) refuseIfRestored(ctx context.Context, targets ...v1alpha1.ClusterTarget) error {
	for _, target := range targets {
		switch from, err := RestoredFrom(ctx, j.source, j.source.id, declared.Of(&target)); {
		case err != nil:
			return fmt.Errorf("read the kubeconfig of ClusterTarget %s: %w", target.Name, err)
		case from != "":
			return fmt.Errorf("%s\nTo forget the target here, and leave it to that source, run `kubectl delete clustertarget %s`", declared.Restored(from), target.Name)
		}
	}
	return nil
}

// retire takes away the access of an account that `join` made, for this source or one that it was restored from.
func (j *joiner) retire(ctx context.Context, account v1alpha1.ServiceAccountReference) error {
	err := j.revokeTokens(ctx, account, "")
	for _, object := range []client.Object{&v1alpha1.ClusterSource{ObjectMeta: managed("", account.Name)}, &corev1.ServiceAccount{ObjectMeta: managed(account.Namespace, account.Name)}} {
		err = errors.Join(err, client.IgnoreNotFound(j.target.Delete(ctx, object)))
	}
	if err != nil {
		return fmt.Errorf("revoke the access of ServiceAccount %s/%s in the target: %w", account.Namespace, account.Name, err)
	}
	return nil
}

// handOver opens the namespaces that an earlier account created to this source's account.
func (j *joiner) handOver(ctx context.Context, from v1alpha1.ServiceAccountReference) error {
	var namespaces corev1.NamespaceList
	err := j.target.List(ctx, &namespaces, client.HasLabels{v1alpha1.SourceIDLabel})
	for _, namespace := range namespaces.Items {
		if namespace.Annotations[v1alpha1.CreatedByAnnotation] == userOf(from) {
			before := namespace.DeepCopy()
			namespace.Annotations[v1alpha1.CreatedByAnnotation] = userOf(j.account())
			err = errors.Join(err, j.target.Patch(ctx, &namespace, client.MergeFrom(before)))
		}
	}
	return err
}

func userOf(account v1alpha1.ServiceAccountReference) string {
	return serviceaccount.MakeUsername(account.Namespace, account.Name)
}

// accountOf returns the account of a connection that `join` made, and whether it is one. It may be nil.
func accountOf(connection *rest.Config) (v1alpha1.ServiceAccountReference, bool) {
	if connection == nil {
		return v1alpha1.ServiceAccountReference{}, false
	}
	account := declared.JoinAccount(connection.BearerToken)
	return account, account.Name != ""
}

// confirmRevoked returns once the target lets a connection do nothing. An API server remembers a
// token for some seconds.
func (j *joiner) confirmRevoked(ctx context.Context, connection *rest.Config) error {
	if _, ours := accountOf(connection); !ours {
		return j.confirmForeignRevoked(ctx, connection)
	}
	err := await(ctx, func() error {
		user, err := j.userOfToken(ctx, connection.BearerToken)
		if user != nil {
			return fmt.Errorf("the target still takes it for %s", user.Username)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("check that the old token no longer works: %w", err)
	}
	j.reportf("Target: the old token no longer works")
	return nil
}

// confirmForeignRevoked is for credentials that the operator issued, and only the operator can revoke.
func (j *joiner) confirmForeignRevoked(ctx context.Context, connection *rest.Config) error {
	var user *authenticationv1.UserInfo
	var err error
	if certificates, certErr := cert.ParseCertsPEM(connection.CertData); certErr == nil {
		user = &authenticationv1.UserInfo{Username: certificates[0].Subject.CommonName, Groups: certificates[0].Subject.Organization}
	} else if user, err = j.userOfToken(ctx, connection.BearerToken); user == nil {
		return err
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, Groups: user.Groups,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: v1alpha1.GroupVersion.Group, Resource: "podchaperons"},
	}}
	if err := j.target.Create(ctx, review); err != nil || !review.Status.Allowed {
		return err
	}
	return fmt.Errorf("the credentials that ClusterTarget %s used still work, as user %s, and `join` did not make them: revoke them in the target, or delete the ClusterSource that names that user",
		j.Name, user.Username)
}

// userOfToken returns nil for a token that the target rejects.
func (j *joiner) userOfToken(ctx context.Context, token string) (*authenticationv1.UserInfo, error) {
	if token == "" {
		return nil, nil
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := j.target.Create(ctx, review); err != nil || !review.Status.Authenticated {
		return nil, err
	}
	return &review.Status.User, nil
}

// revokeReplaced ends a join, once the source has shown that its new access works. The old one may be nil.
func (j *joiner) revokeReplaced(ctx context.Context, old *rest.Config, wanted access, shared bool) error {
	account, ours := accountOf(old)
	inherited := ours && account != j.account() && !shared
	if inherited {
		if err := j.handOver(ctx, account); err != nil {
			return err
		}
		if err := j.retire(ctx, account); err != nil {
			return err
		}
	}
	if j.Rotate {
		if err := j.revokeTokens(ctx, j.account(), wanted.token); err != nil {
			return err
		}
	}
	if old == nil || !j.Rotate && !inherited {
		return nil
	}
	return j.confirmRevoked(ctx, old)
}
