package copies

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestACloneOfACopyIsItsMakers(t *testing.T) {
	var copied metav1.ObjectMeta
	SetMetadata(&copied, &metav1.ObjectMeta{Namespace: "ml", Name: "db"}, Marks{Labels: labels.Set{v1alpha1.SourceIDLabel: "ours"}}, nil)
	renamed, moved := copied, copied
	renamed.Name, moved.Namespace = "clone", "other"
	if !Is(&copied) || Is(&renamed) || Is(&moved) {
		t.Errorf("the copy is one: %t; with another name: %t; in another namespace: %t", Is(&copied), Is(&renamed), Is(&moved))
	}
}

func TestKeysThatStayBehind(t *testing.T) {
	excluded := []string{"*.example.com/*", "cost-centre"}
	for key, want := range map[string]bool{
		"app": true, "app.kubernetes.io/name": true, "eks.amazonaws.com/role-arn": true, "example.com/team": true, "cost-centre-name": true,
		"app.kubernetes.io/instance": false, "argocd.argoproj.io/tracking-id": false, "kustomize.toolkit.fluxcd.io/name": false,
		"external-dns.alpha.kubernetes.io/hostname": false, "outrigger.dev/source-id": false, "billing.example.com/team": false, "cost-centre": false,
	} {
		if got := following(labels.Set{key: "value"}, excluded).Has(key); got != want {
			t.Errorf("that %s follows should be %t", key, want)
		}
	}
}
