package sweep

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/copies"
)

func TestUnneeded(t *testing.T) {
	ref := func(kind copies.Kind, name string) copies.Ref {
		return copies.Ref{Kind: kind, Namespace: "ml", Name: name}
	}
	login, account := ref(copies.Secrets, "login"), ref(copies.ServiceAccounts, copies.DefaultAccount)
	web, front := ref(copies.Services, "web"), ref(copies.Ingresses, "front")
	podIn := func(namespace, app string) []*corev1.Pod {
		return []*corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: login.Name}}},
		}}
	}
	for name, tc := range map[string]struct {
		pods            []*corev1.Pod
		published, want []copies.Ref
	}{
		"no pod":                          {nil, nil, []copies.Ref{login, web, front}},
		"a pod that uses them all":        {podIn("ml", "web"), nil, nil},
		"one that the Service passes by":  {podIn("ml", "batch"), nil, []copies.Ref{web, front}},
		"one in another namespace":        {podIn("other", "web"), nil, []copies.Ref{login, web, front}},
		"a published Service":             {nil, []copies.Ref{web}, []copies.Ref{login, front}},
		"a published Ingress and its own": {nil, []copies.Ref{front}, []copies.Ref{login}},
	} {
		found := contents{
			copies: map[copies.Ref]metav1.Object{}, pods: tc.pods, published: sets.New(tc.published...),
			services: []corev1.Service{{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: web.Name}, Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}}}},
			ingresses: []networkingv1.Ingress{{
				ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: front.Name},
				Spec:       networkingv1.IngressSpec{DefaultBackend: &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: web.Name}}},
			}},
		}
		for _, ref := range []copies.Ref{login, account, web, front} {
			found.copies[ref] = &metav1.ObjectMeta{}
		}
		if got := found.unneeded(); !got.Equal(sets.New(tc.want...)) {
			t.Errorf("%s: got %v, want %v", name, got.UnsortedList(), tc.want)
		}
	}
}
