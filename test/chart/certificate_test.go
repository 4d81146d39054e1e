package chart

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/certs"
	"outrigger.dev/outrigger/test/lab"
)

func webhookSecret(t *testing.T, c *lab.Cluster) *corev1.Secret {
	t.Helper()
	return eventuallyObject(t, c, namespace, "outrigger-webhook-tls", func(*corev1.Secret) bool { return true })
}

func caBundles(t *testing.T, c *lab.Cluster) (bundles [][]byte) {
	t.Helper()
	configuration := eventuallyObject(t, c, "", "zz-outrigger", func(*admissionv1.MutatingWebhookConfiguration) bool { return true })
	for _, webhook := range configuration.Webhooks {
		bundles = append(bundles, webhook.ClientConfig.CABundle)
	}
	return bundles
}

func testCertificate(t *testing.T, c *lab.Cluster, keepers []*certs.Keeper) {
	// Every bundle holds the Secret's certificate, and accepts that of every replica.
	agreed := func(context.Context) error {
		stored := webhookSecret(t, c).Data[corev1.TLSCertKey]
		for _, bundle := range caBundles(t, c) {
			roots := x509.NewCertPool()
			if !roots.AppendCertsFromPEM(bundle) || len(stored) == 0 || !bytes.Contains(bundle, stored) {
				return errors.New("a CA bundle lacks the Secret's certificate")
			}
			for _, keeper := range keepers {
				if err := keeper.Ready(nil); err != nil {
					return err
				}
				served, err := keeper.GetCertificate(nil)
				must(t, err)
				if _, err := served.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "outrigger-webhook.ops.svc"}); err != nil {
					return err
				}
			}
		}
		return nil
	}
	eventually(t, agreed)

	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "zz-outrigger"}}
	for patch, object := range map[string]client.Object{
		`[{"op": "remove", "path": "/data"}]`:                               webhookSecret(t, c),
		`[{"op": "replace", "path": "/data/tls.crt", "value": "anVuaw=="}]`: webhookSecret(t, c),
		`[{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]`:   configuration,
	} {
		must(t, c.Client.Patch(t.Context(), object, client.RawPatch(types.JSONPatchType, []byte(patch))))
		eventually(t, agreed)
	}
}
