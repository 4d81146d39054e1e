package join

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const kubeconfigPrefix, kubeconfigKey = "outrigger-target-", "config"

// writeKubeconfig stores the source's way into the target.
//
// The Secret is named from its content. A new address or token thus gives the
// ClusterTarget a new generation, and a Ready earned by the old one does not
// pass for an answer. One that a dry run declared is written in place, unless it works.
func (j *joiner) writeKubeconfig(ctx context.Context, endpoint *clientcmdapi.Cluster, token string, previous *v1alpha1.ClusterTarget) (*v1alpha1.KubeconfigSecret, error) {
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
	if !j.isDeclared(previous) || meta.IsStatusConditionTrue(previous.Status.Conditions, v1alpha1.ConditionReady) {
		name = fmt.Sprintf("%s-%x", name, sum[:4])
	}

	if err := j.writeSecret(ctx, name, kubeconfig); err != nil {
		return nil, err
	}
	j.reportf("Source: Secret %s/%s holds a kubeconfig for %s", j.source.namespace, name, endpoint.Server)
	return &v1alpha1.KubeconfigSecret{Namespace: j.source.namespace, Name: name, Key: kubeconfigKey}, nil
}

func (j *joiner) writeSecret(ctx context.Context, name string, kubeconfig []byte) error {
	secret := &corev1.Secret{ObjectMeta: managed(j.source.namespace, name)}
	if _, err := controllerutil.CreateOrPatch(ctx, j.source, secret, func() error {
		secret.Data = map[string][]byte{kubeconfigKey: kubeconfig}
		return nil
	}); err != nil {
		return fmt.Errorf("write Secret %s/%s in the source: %w", j.source.namespace, name, err)
	}
	return nil
}

// moveToDeclared puts a kubeconfig that has worked under the name that is in git.
func (j *joiner) moveToDeclared(ctx context.Context, proven access) (access, error) {
	moved := proven
	moved.secret = j.declaredSecret()
	var trial corev1.Secret
	err := j.source.Get(ctx, client.ObjectKey{Namespace: proven.secret.Namespace, Name: proven.secret.Name}, &trial)
	if err == nil {
		err = j.writeSecret(ctx, moved.secret.Name, trial.Data[kubeconfigKey])
	}
	if err != nil {
		return proven, err
	}
	target, err := j.writeTarget(ctx, moved)
	if err == nil {
		err = j.awaitTarget(ctx, target)
	}
	return moved, errors.Join(err, j.deleteReplacedKubeconfig(ctx, proven.secret, moved.secret))
}

func (j *joiner) isDeclared(target *v1alpha1.ClusterTarget) bool {
	return sameSecret(j.declaredSecret(), target.Spec.KubeconfigSecret)
}

func (j *joiner) declaredSecret() *v1alpha1.KubeconfigSecret {
	return &v1alpha1.KubeconfigSecret{Namespace: j.source.namespace, Name: kubeconfigPrefix + names.Short(j.Name), Key: kubeconfigKey}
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

// storedEndpoint returns the address and the CA in the kubeconfig that a join wrote for a target.
func (j *joiner) storedEndpoint(ctx context.Context, target declared.Target) (*clientcmdapi.Cluster, error) {
	var secret corev1.Secret
	if err := j.source.Get(ctx, target.Secret(), &secret); err != nil {
		return nil, err
	}
	ref := target.Spec.KubeconfigSecret
	// The error may quote the token.
	if stored, err := clientcmd.Load(secret.Data[cmp.Or(ref.Key, kubeconfigKey)]); err == nil {
		if chosen := stored.Contexts[cmp.Or(ref.Context, stored.CurrentContext)]; chosen != nil && stored.Clusters[chosen.Cluster] != nil {
			return stored.Clusters[chosen.Cluster], nil
		}
	}
	return nil, fmt.Errorf("the kubeconfig in Secret %s cannot be read", target.Secret())
}

// IsKubeconfigOf reports whether a join could have given a ClusterTarget's Secret that name.
func IsKubeconfigOf(target, secret string) bool {
	return regexp.MustCompile("^" + regexp.QuoteMeta(kubeconfigPrefix+names.Short(target)) + "(-[0-9a-f]{8})?$").MatchString(secret)
}
