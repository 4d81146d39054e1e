package fleet

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Access is the way into a target, or the reason why there is none.
type Access struct {
	// id changes exactly when the rest does.
	id      string
	config  *rest.Config
	problem *Problem
}

// Usable reports whether there are credentials to try.
func (a Access) Usable() bool {
	return a.config != nil
}

// Config returns the connection, or nil.
func (a Access) Config() *rest.Config {
	return a.config
}

// SelfAccess is access to the source itself, with its own credentials.
func SelfAccess(config *rest.Config) Access {
	return Access{id: "self", config: config}
}

// NoAccess is the lack of access, for the given cause.
func NoAccess(reason, message string) Access {
	return Access{id: message, problem: &Problem{reason, message}}
}

// SecretAccess is access through the kubeconfig in a Secret, which may use the given plugins.
func SecretAccess(secret *corev1.Secret, ref *v1alpha1.KubeconfigSecret, plugins kubeconfig.Plugins) Access {
	config, err := kubeconfig.FromSecret(secret, ref, plugins)
	if err != nil {
		return NoAccess(ReasonInvalidKubeconfig, fmt.Sprintf("Secret %s/%s: %v", secret.Namespace, secret.Name, err))
	}
	return Access{id: fmt.Sprintf("%x %s", sha256.Sum256(secret.Data[ref.Key]), ref.Context), config: config}
}

// ProfileAccess is access to the cluster of a ClusterProfile.
func ProfileAccess(profile *unstructured.Unstructured, plugins kubeconfig.Plugins) Access {
	config, err := kubeconfig.FromProfile(profile, plugins)
	if err != nil {
		return NoAccess(ReasonProfileUnusable, fmt.Sprintf("ClusterProfile %s/%s: %v", profile.GetNamespace(), profile.GetName(), err))
	}
	providers, _, _ := unstructured.NestedFieldNoCopy(profile.Object, "status", "accessProviders")
	return Access{id: fmt.Sprint(providers), config: config}
}
