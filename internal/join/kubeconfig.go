package join

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const kubeconfigKey = "config"

// writeKubeconfig stores the source's way into the target.
//
// The Secret is named from its content. A new address or token thus gives the
// ClusterTarget a new generation, and a Ready earned by the old one does not
// pass for an answer. One that was declared by a dry run keeps its name, which is in git.
func (j *joiner) writeKubeconfig(ctx context.Context, endpoint *clientcmdapi.Cluster, token string, declared *v1alpha1.KubeconfigSecret) (*v1alpha1.KubeconfigSecret, error) {
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{j.Name: endpoint},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{j.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{j.Name: {Cluster: j.Name, AuthInfo: j.Name}},
		CurrentContext: j.Name,
	})
	if err != nil {
		return nil, fmt.Errorf("encode the kubeconfig: %w", err)
	}
	sum := sha256.Sum256(kubeconfig)
	name := j.declaredSecret().Name
	if !sameSecret(j.declaredSecret(), declared) {
		name = fmt.Sprintf("%s-%x", name, sum[:4])
	}

	secret := &corev1.Secret{ObjectMeta: managed(j.source.namespace, name)}
	if _, err := controllerutil.CreateOrPatch(ctx, j.source, secret, func() error {
		secret.Data = map[string][]byte{kubeconfigKey: kubeconfig}
		return nil
	}); err != nil {
		return nil, fmt.Errorf("write Secret %s/%s in the source: %w", j.source.namespace, name, err)
	}
	j.reportf("Source: Secret %s/%s holds a kubeconfig for %s", secret.Namespace, name, endpoint.Server)
	return &v1alpha1.KubeconfigSecret{Namespace: secret.Namespace, Name: name, Key: kubeconfigKey}, nil
}

func (j *joiner) declaredSecret() *v1alpha1.KubeconfigSecret {
	return &v1alpha1.KubeconfigSecret{Namespace: j.source.namespace, Name: "outrigger-target-" + names.Short(j.Name), Key: kubeconfigKey}
}

// deleteReplacedKubeconfig removes the Secret of an earlier join, unless
// another ClusterTarget uses it. One that the operator made is left alone.
func (j *joiner) deleteReplacedKubeconfig(ctx context.Context, old, current *v1alpha1.KubeconfigSecret) error {
	if old == nil || sameSecret(old, current) {
		return nil
	}
	var targets v1alpha1.ClusterTargetList
	if err := j.source.List(ctx, &targets); err != nil {
		return fmt.Errorf("list ClusterTargets in the source: %w", err)
	}
	for _, target := range targets.Items {
		if sameSecret(old, target.Spec.KubeconfigSecret) {
			return nil
		}
	}
	var secret corev1.Secret
	err := j.source.Get(ctx, client.ObjectKey{Namespace: old.Namespace, Name: old.Name}, &secret)
	if err == nil && secret.Labels[ManagedByLabel] == Manager {
		err = j.source.Delete(ctx, &secret)
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete the replaced Secret %s/%s in the source: %w", old.Namespace, old.Name, err)
	}
	return nil
}

func sameSecret(a, b *v1alpha1.KubeconfigSecret) bool {
	return b != nil && a.Namespace == b.Namespace && a.Name == b.Name
}
