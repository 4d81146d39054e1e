package follow

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// ErrNoSourceAPI is the answer to a pod that asks for access which the operator has not set up.
var ErrNoSourceAPI = errors.New("the annotation " + v1alpha1.SourceAPIAnnotation + " needs the chart value source.apiServerURL: ask the source's operator to set it")

// mintToken returns a Secret with new credentials for a pod's account in the source,
// and when to renew them. The token is bound to the proxy pod, and dies with it.
func (f *Follower) mintToken(ctx context.Context, pod *corev1.Pod) (*unstructured.Unstructured, time.Time, error) {
	if f.SourceAPI == nil {
		return nil, time.Time{}, &copies.Refusal{Cause: ErrNoSourceAPI}
	}
	core, now := f.Client.CoreV1(), time.Now()
	authority, err := core.ConfigMaps(pod.Namespace).Get(ctx, copies.RootCA, metav1.GetOptions{})
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("reading the source's CA bundle: %w", err)
	}
	issued, err := core.ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(f.TokenLifetime.Seconds())),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}, metav1.CreateOptions{})
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("getting a token in the source: %w", err)
	}
	secret, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: copies.Secrets.Name},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: TokenName(pod)},
		Type:       corev1.SecretTypeOpaque,
		Data: map[string][]byte{
			corev1.ServiceAccountTokenKey:     []byte(issued.Status.Token),
			corev1.ServiceAccountRootCAKey:    []byte(authority.Data[corev1.ServiceAccountRootCAKey]),
			corev1.ServiceAccountNamespaceKey: []byte(pod.Namespace),
		},
	})
	return &unstructured.Unstructured{Object: secret}, renewalOf(now, issued.Status.ExpirationTimestamp.Time), err
}

// renewalOf leaves most of a token's life for an outage, and for the kubelet to pass on the next.
func renewalOf(issued, expires time.Time) time.Time {
	return issued.Add(expires.Sub(issued) / 3)
}
