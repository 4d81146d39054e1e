package targets

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// keyring finds each target's credentials. The cache holds only the names and
// versions of Secrets, and one is read when a target needs it or it has changed.
type keyring struct {
	cached, live client.Reader
	self         *rest.Config
	// plugins are for the Secrets of namespace, which is Outrigger's own. Whoever can
	// write a kubeconfig chooses the server that gets the plugin's token.
	plugins   kubeconfig.Plugins
	namespace string

	mu   sync.Mutex
	keys map[string]key
}

// key is the access that one version of a Secret gave.
type key struct {
	ref     v1alpha1.KubeconfigSecret
	version string
	access  fleet.Access
	// These are set instead for a ClusterProfile.
	profile v1alpha1.ClusterProfileReference
	readAt  time.Time
}

func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

func (k *keyring) accessTo(ctx context.Context, target declared.Target) (fleet.Access, error) {
	ref := target.Spec.KubeconfigSecret
	if profile := target.Spec.ClusterProfile; profile != nil && target.GetNamespace() == "" {
		return k.accessByProfile(ctx, target.Node(), *profile, target.GetDeletionTimestamp() != nil)
	}
	if ref == nil {
		return fleet.SelfAccess(k.self), nil
	}
	k.mu.Lock()
	last, known := k.keys[target.Node()]
	k.mu.Unlock()
	known = known && last.ref == *ref

	metadata, secret := secretMetadata(), &corev1.Secret{}
	if err := k.cached.Get(ctx, target.Secret(), metadata); err == nil && known && metadata.ResourceVersion == last.version {
		return last.access, nil
	}
	switch err := k.live.Get(ctx, target.Secret(), secret); {
	case apierrors.IsNotFound(err) && known && last.access.Usable() && target.GetDeletionTimestamp() != nil:
		// Deleted together, as with their namespace: the drain still needs a way in.
		return last.access, nil
	case apierrors.IsNotFound(err):
		return fleet.NoAccess(fleet.ReasonSecretNotFound, fmt.Sprintf("Secret %s does not exist: create it, or correct spec.kubeconfigSecret", target.Secret())), nil
	case err != nil:
		return fleet.Access{}, fmt.Errorf("reading Secret %s: %w", target.Secret(), err)
	}

	var plugins kubeconfig.Plugins
	if target.GetNamespace() == "" && secret.Namespace == k.namespace {
		plugins = k.plugins
	}
	access := fleet.SecretAccess(secret, ref, plugins)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys[target.Node()] = key{ref: *ref, version: secret.ResourceVersion, access: access}
	return access, nil
}

// profileInterval is how often a ClusterProfile is read. Most clusters do not serve
// them, so they are not watched.
const profileInterval = 10 * time.Second

func (k *keyring) accessByProfile(ctx context.Context, node string, ref v1alpha1.ClusterProfileReference, draining bool) (fleet.Access, error) {
	k.mu.Lock()
	last := k.keys[node]
	k.mu.Unlock()
	// The profile may be deleted with its target, and the drain still needs a way in.
	if last.profile == ref && last.access.Usable() && (draining || time.Since(last.readAt) < profileInterval) {
		return last.access, nil
	}
	profile, name := &unstructured.Unstructured{}, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	profile.SetAPIVersion("multicluster.x-k8s.io/v1alpha1")
	profile.SetKind("ClusterProfile")
	if err := k.live.Get(ctx, name, profile); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || meta.IsNoMatchError(err) {
		return fleet.NoAccess(fleet.ReasonProfileUnusable, fmt.Sprintf("ClusterProfile %s cannot be read: %v", name, err)), nil
	} else if err != nil {
		return fleet.Access{}, fmt.Errorf("reading ClusterProfile %s: %w", name, err)
	}
	access := fleet.ProfileAccess(profile, k.plugins)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys[node] = key{profile: ref, readAt: time.Now(), access: access}
	return access, nil
}

func (k *keyring) forget(node string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.keys, node)
}
