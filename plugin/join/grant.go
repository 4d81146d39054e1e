package join

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// ManagedByLabel has the value Manager on what a join makes.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	Manager        = "kubectl-outrigger"
)

func managed(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{ManagedByLabel: Manager}}
}

// identity is what the target issues to a source.
type identity struct {
	// secret is the name of the Secret that holds the token.
	secret    string
	token     string
	clusterCA []byte
}

func (j *joiner) account() v1alpha1.ServiceAccountReference {
	return v1alpha1.ServiceAccountReference{Namespace: j.target.namespace, Name: names.SourceAccountPrefix + string(j.source.id)}
}

func tokenRequest(account v1alpha1.ServiceAccountReference, name string) *corev1.Secret {
	request := &corev1.Secret{ObjectMeta: managed(account.Namespace, name), Type: corev1.SecretTypeServiceAccountToken}
	request.Annotations = map[string]string{corev1.ServiceAccountNameKey: account.Name}
	return request
}

// tokens returns the Secrets of an account, the newest last.
func (j *joiner) tokens(ctx context.Context, account v1alpha1.ServiceAccountReference) ([]corev1.Secret, error) {
	var list corev1.SecretList
	if err := j.target.List(ctx, &list, client.InNamespace(account.Namespace), client.MatchingLabels{ManagedByLabel: Manager}); err != nil {
		return nil, fmt.Errorf("list the source's tokens in the target: %w", err)
	}
	tokens := slices.DeleteFunc(list.Items, func(s corev1.Secret) bool { return s.Annotations[corev1.ServiceAccountNameKey] != account.Name })
	slices.SortFunc(tokens, func(a, b corev1.Secret) int { return strings.Compare(a.Name, b.Name) })
	return tokens, nil
}

// revokeTokens deletes an account's token Secrets, but for one.
func (j *joiner) revokeTokens(ctx context.Context, account v1alpha1.ServiceAccountReference, kept string) error {
	tokens, err := j.tokens(ctx, account)
	for _, token := range tokens {
		if token.Name != kept {
			err = errors.Join(err, client.IgnoreNotFound(j.target.Delete(ctx, &token)))
			j.reportf("Target: the token in Secret %s/%s is revoked", token.Namespace, token.Name)
		}
	}
	return err
}

// grant gives the source a ServiceAccount of its own in the target, with a
// token and a ClusterSource, all of one name.
func (j *joiner) grant(ctx context.Context) (identity, error) {
	account := j.account()
	err := j.target.Create(ctx, &corev1.ServiceAccount{ObjectMeta: managed(account.Namespace, account.Name)})
	if client.IgnoreAlreadyExists(err) != nil {
		return identity{}, fmt.Errorf("create ServiceAccount %s/%s in the target: %w", account.Namespace, account.Name, err)
	}
	issued, err := j.issueToken(ctx, account)
	if err != nil {
		return identity{}, err
	}
	j.reportf("Target: ServiceAccount %s/%s has a token", account.Namespace, account.Name)

	if err := j.admit(ctx, account); err != nil {
		return identity{}, err
	}
	j.reportf("Target: ClusterSource %s is Ready", account.Name)
	return issued, nil
}

// issueToken uses a token Secret because its token lasts until the Secret is
// deleted. Nothing in the source would renew one from the TokenRequest API.
func (j *joiner) issueToken(ctx context.Context, account v1alpha1.ServiceAccountReference) (identity, error) {
	tokens, err := j.tokens(ctx, account)
	if err != nil {
		return identity{}, err
	}
	request := tokenRequest(account, account.Name)
	if j.Rotate {
		request.Name += "-" + strconv.FormatInt(time.Now().UnixMilli(), 10)
	} else if len(tokens) > 0 {
		request.Name = tokens[len(tokens)-1].Name
	}
	key := client.ObjectKeyFromObject(request)

	var issued identity
	err = await(ctx, func() error {
		var secret corev1.Secret
		err := j.target.Get(ctx, key, &secret)
		// Inside the loop: the token controller deletes the Secret of an earlier
		// ServiceAccount of this name.
		if apierrors.IsNotFound(err) {
			err = j.target.Create(ctx, request.DeepCopy())
		}
		if err != nil {
			return err
		}
		issued = identity{secret: key.Name, token: string(secret.Data[corev1.ServiceAccountTokenKey]), clusterCA: secret.Data[corev1.ServiceAccountRootCAKey]}
		if issued.token == "" {
			return errors.New("it has no token; check that kube-controller-manager runs its token controller")
		}
		return nil
	})
	if err != nil {
		return identity{}, fmt.Errorf("wait for Secret %s in the target: %w", key, err)
	}
	return issued, nil
}

func (j *joiner) admit(ctx context.Context, account v1alpha1.ServiceAccountReference) error {
	source := &v1alpha1.ClusterSource{ObjectMeta: managed("", account.Name)}
	if _, err := controllerutil.CreateOrPatch(ctx, j.target, source, func() error {
		source.Spec.ServiceAccount = &account
		return nil
	}); err != nil {
		return fmt.Errorf("write ClusterSource %s in the target: %w", source.Name, err)
	}
	err := await(ctx, func() error {
		if err := j.target.Get(ctx, client.ObjectKeyFromObject(source), source); err != nil {
			return err
		}
		return readiness(source.Generation, source.Status.Conditions, j.target)
	})
	if err != nil {
		return fmt.Errorf("wait for ClusterSource %s in the target: %w", source.Name, err)
	}
	return nil
}
