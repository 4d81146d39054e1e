package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"time"
)

const (
	lifetime = 365 * 24 * time.Hour
	// backdate allows for an API server whose clock is behind.
	backdate = time.Hour
)

// pair is a certificate and its key. It never changes.
type pair struct {
	tls.Certificate
	certPEM, keyPEM []byte
}

// issue makes a self-signed certificate. It is its own root of trust, and can sign no other.
func issue(host string, now time.Time) (*pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	service, _, _ := strings.Cut(host, ".")
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: service},
		DNSNames:              []string{host},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return parse(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func parse(certPEM, keyPEM []byte) (*pair, error) {
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	// Encoded again, so that stray bytes in the Secret never reach the CA bundle.
	certPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})
	return &pair{Certificate: certificate, certPEM: certPEM, keyPEM: keyPEM}, nil
}

// ifValid returns p if a client that trusts it would accept it from host, and otherwise nil.
func (p *pair) ifValid(host string, now time.Time) *pair {
	if p == nil {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AddCert(p.Leaf)
	if _, err := p.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: now}); err != nil {
		return nil
	}
	return p
}

func (p *pair) issued() time.Time { return p.Leaf.NotBefore.Add(backdate) }

// renewal leaves a third of the certificate's life.
func (p *pair) renewal() time.Time {
	return p.Leaf.NotAfter.Add(-p.Leaf.NotAfter.Sub(p.Leaf.NotBefore) / 3)
}

// trust holds the CA bundle of each webhook in the configuration.
type trust [][]byte

func (t trust) covers(p *pair) bool {
	if p == nil || len(t) == 0 {
		return false
	}
	for _, bundle := range t {
		if !bytes.Contains(bundle, p.certPEM) {
			return false
		}
	}
	return true
}
