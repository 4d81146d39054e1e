package targets

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// keyring finds each target's credentials. The cache holds only the names and
// versions of Secrets, and one is read when a target needs it or it has changed.
type keyring struct {
	cached, live client.Reader
	self         *rest.Config

	mu   sync.Mutex
	keys map[string]key
}

// key is the access that one version of a Secret gave.
type key struct {
	ref     v1alpha1.KubeconfigSecret
	version string
	access  fleet.Access
}

func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

func (k *keyring) accessTo(ctx context.Context, target *declared) (fleet.Access, error) {
	ref := target.spec.KubeconfigSecret
	if ref == nil {
		return fleet.SelfAccess(k.self), nil
	}
	k.mu.Lock()
	last, known := k.keys[target.node()]
	k.mu.Unlock()
	known = known && last.ref == *ref

	metadata, secret := secretMetadata(), &corev1.Secret{}
	if err := k.cached.Get(ctx, target.secret(), metadata); err == nil && known && metadata.ResourceVersion == last.version {
		return last.access, nil
	}
	switch err := k.live.Get(ctx, target.secret(), secret); {
	case apierrors.IsNotFound(err) && known && last.access.Usable() && target.GetDeletionTimestamp() != nil:
		// Deleted together, as with their namespace: the drain still needs a way in.
		return last.access, nil
	case apierrors.IsNotFound(err):
		return fleet.NoAccess(fleet.ReasonSecretNotFound, fmt.Sprintf("Secret %s does not exist: create it, or correct spec.kubeconfigSecret", target.secret())), nil
	case err != nil:
		return fleet.Access{}, fmt.Errorf("reading Secret %s: %w", target.secret(), err)
	}

	access := fleet.SecretAccess(secret, ref)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys[target.node()] = key{*ref, secret.ResourceVersion, access}
	return access, nil
}

func (k *keyring) forget(node string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.keys, node)
}
