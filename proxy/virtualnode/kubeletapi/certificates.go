package kubeletapi

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/certificate/csr"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/klog/v2"
)

const (
	// signingPatience is less than the hour after which a request that was approved is collected.
	signingPatience = 30 * time.Minute
	signingRetry    = time.Minute
)

// certificates keeps the serving certificate. It starts with one that is self-signed,
// so nothing ever waits for a signer. No key leaves the process.
type certificates struct {
	client  kubernetes.Interface
	ip      net.IP
	signer  string
	current atomic.Pointer[tls.Certificate]
}

func newCertificates(client kubernetes.Interface, ip net.IP, signer string) (*certificates, error) {
	c := &certificates{client: client, ip: ip, signer: signer}
	return c, c.use(cert.GenerateSelfSignedCertKey(ip.String(), nil, nil))
}

func (c *certificates) use(certPEM, keyPEM []byte, err error) error {
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err == nil {
		c.current.Store(&pair)
	}
	return err
}

func (c *certificates) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.current.Load(), nil
}

// run renews the certificate after two thirds of its life, until ctx ends.
func (c *certificates) run(ctx context.Context) {
	for due := c.signer != ""; ; due = true {
		var err error
		switch {
		case !due:
		case c.signer == "":
			err = c.use(cert.GenerateSelfSignedCertKey(c.ip.String(), nil, nil))
		default:
			err = c.use(c.request(ctx))
		}
		leaf := c.current.Load().Leaf
		pause := max(time.Until(leaf.NotAfter.Add(-leaf.NotAfter.Sub(leaf.NotBefore)/3)), signingRetry)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "The kubelet API has no new certificate; will try again", "signer", c.signer)
			pause = signingRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (c *certificates) request(ctx context.Context) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	// Kubernetes' own signer for kubelets accepts no other form of subject.
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:outrigger", Organization: []string{"system:nodes"}}, nil, []net.IP{c.ip})
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, signingPatience)
	defer cancel()
	requests := c.client.CertificatesV1().CertificateSigningRequests()
	created, err := requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "outrigger-kubelet-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: c.signer, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, nil, err
	}
	created.Status.Conditions = append(created.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "SelfApproved", Message: "the operator lets Outrigger approve requests for this signer",
	})
	if _, err := requests.UpdateApproval(ctx, created.Name, created, metav1.UpdateOptions{}); apierrors.IsForbidden(err) {
		klog.FromContext(ctx).Info("The kubelet API's certificate waits for approval: run `kubectl certificate approve " + created.Name + "`")
	} else if err != nil && !apierrors.IsConflict(err) {
		return nil, nil, err
	}
	if certPEM, err = csr.WaitForCertificate(ctx, c.client, created.Name, created.UID); err != nil {
		return nil, nil, fmt.Errorf("request %s: %w", created.Name, err)
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return certPEM, keyPEM, err
}
