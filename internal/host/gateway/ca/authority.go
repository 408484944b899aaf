// Package ca issues the certificates by which the gateway speaks for the
// hosts that a sandbox calls. Control keeps the root, and a runner gets only a
// short-lived intermediate.
package ca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

const (
	rootLifetime = 30 * 365 * 24 * time.Hour
	// skew lets a certificate work in a guest whose clock is behind.
	skew = time.Hour
)

// Authority is a CA's certificate with its key.
type Authority struct{ pair tls.Certificate }

// NewRoot returns a new root as PEM, for Parse.
func NewRoot() ([]byte, error) {
	return (&Authority{}).issueCA("Paddock gateway root "+rand.Text()[:8], 1, rootLifetime)
}

// IssueIntermediate returns a CA as PEM, for Parse. It can sign for hosts, and for no further CA.
func (a *Authority) IssueIntermediate(sandbox string, lifetime time.Duration) ([]byte, error) {
	return a.issueCA("Paddock gateway for "+sandbox, 0, lifetime)
}

// Parse reads a certificate and its key.
func Parse(content []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(content, content)
	return &Authority{pair: pair}, err
}

// CertificatePEM returns the public part, as PEM.
func (a *Authority) CertificatePEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.pair.Leaf.Raw}))
}

// Valid fails once the authority has expired.
func (a *Authority) Valid() error {
	if time.Now().After(a.pair.Leaf.NotAfter) {
		return errors.New("the gateway's certificate has expired, since the server has not been running to renew it")
	}
	return nil
}

// IssueHost returns a certificate for a name, which lasts as long as the authority does.
func (a *Authority) IssueHost(name string) (*tls.Certificate, error) {
	der, key, err := a.sign(&x509.Certificate{
		// A common name holds only 64 bytes, and clients go by the DNS name.
		Subject: pkix.Name{Organization: []string{"Paddock gateway"}}, DNSNames: []string{name}, NotAfter: a.pair.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	return &tls.Certificate{Certificate: [][]byte{der, a.pair.Leaf.Raw}, PrivateKey: key}, err
}

func (a *Authority) issueCA(name string, depth int, lifetime time.Duration) ([]byte, error) {
	der, key, err := a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(lifetime),
		IsCA: true, MaxPathLen: depth, MaxPathLenZero: depth == 0, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), err
}

// sign certifies a new key. An empty authority has it sign for itself.
func (a *Authority) sign(template *x509.Certificate) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore = time.Now().Add(-skew)
	template.BasicConstraintsValid = true
	parent := a.pair.Leaf
	signer := a.pair.PrivateKey
	if parent == nil {
		parent = template
		signer = key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	return der, key, err
}
