package chart

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// testProvisioningNames uses PodTemplates, which every cluster serves. The same rule holds for ProvisioningRequests.
func testProvisioningNames(t *testing.T, c *lab.Cluster) {
	agent, err := client.New(as(c, "system:serviceaccount:"+namespace+":outrigger-agent"), client.Options{Scheme: c.Client.Scheme()})
	must(t, err)
	create := func(ctx context.Context, name string) error {
		return agent.Create(ctx, &corev1.PodTemplate{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
			Template:   corev1.PodTemplateSpec{Spec: newPod(metav1.NamespaceDefault).Spec},
		}, client.DryRunAll)
	}
	// A policy takes a moment to come into force.
	eventually(t, func(ctx context.Context) error {
		return fixture.Contains(fmt.Sprint(create(ctx, "theirs")), "whose names begin with outrigger-")
	})
	must(t, create(t.Context(), "outrigger-ours"))
}
