// Package ca issues the certificates with which the gateway terminates a sandbox's TLS connections.
//
// The server holds the root, which every guest trusts. It gives each runner only a short-lived intermediate, which
// the runner uses to sign a certificate for each host that its sandbox connects to.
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
	"fmt"
	"time"
)

const (
	rootLifetime = 30 * 365 * 24 * time.Hour
	// clockSkew backdates each certificate, so that it is valid in a guest whose clock is behind.
	clockSkew = time.Hour
)

// Authority is a CA certificate and its private key.
type Authority struct{ pair tls.Certificate }

// NewRoot creates a root CA and returns its certificate and key as PEM, which Parse reads.
func NewRoot() ([]byte, error) {
	var selfSigner Authority
	return selfSigner.issueCA("Paddock gateway root "+rand.Text()[:8], 1, rootLifetime)
}

// Parse reads a CA's certificate and private key from PEM.
func Parse(content []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(content, content)
	if err != nil {
		return nil, fmt.Errorf("parse the gateway's certificate authority: %w", err)
	}
	return &Authority{pair: pair}, nil
}

// CertificatePEM returns the CA's certificate, without its key.
func (a *Authority) CertificatePEM() string {
	return string(encodePEM("CERTIFICATE", a.pair.Leaf.Raw))
}

// CheckExpiry returns an error if the CA's certificate has expired.
func (a *Authority) CheckExpiry() error {
	if time.Now().After(a.pair.Leaf.NotAfter) {
		return errors.New("the gateway's certificate has expired, because the server was not running to renew it")
	}
	return nil
}

// IssueIntermediate creates a CA for one sandbox and returns its certificate and key as PEM, which Parse reads. The
// new CA can sign certificates for hosts, but not for further CAs.
func (a *Authority) IssueIntermediate(sandboxID string, lifetime time.Duration) ([]byte, error) {
	return a.issueCA("Paddock gateway for "+sandboxID, 0, lifetime)
}

// IssueHost creates a server certificate for a host name. It expires together with the CA.
func (a *Authority) IssueHost(name string) (*tls.Certificate, error) {
	der, key, err := a.issue(&x509.Certificate{
		// The host is not the common name, which is limited to 64 bytes. Clients check only DNSNames.
		Subject:     pkix.Name{Organization: []string{"Paddock gateway"}},
		DNSNames:    []string{name},
		NotAfter:    a.pair.Leaf.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der, a.pair.Leaf.Raw}, PrivateKey: key}, nil
}

func (a *Authority) issueCA(name string, maxPathLen int, lifetime time.Duration) ([]byte, error) {
	der, key, err := a.issue(&x509.Certificate{
		Subject:        pkix.Name{CommonName: name},
		NotAfter:       time.Now().Add(lifetime),
		IsCA:           true,
		MaxPathLen:     maxPathLen,
		MaxPathLenZero: maxPathLen == 0,
		KeyUsage:       x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
	if err != nil {
		return nil, err
	}

	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode the CA's private key: %w", err)
	}
	return append(encodePEM("CERTIFICATE", der), encodePEM("PRIVATE KEY", keyDER)...), nil
}

// issue generates a key and signs a certificate for it. The zero Authority issues a self-signed certificate.
func (a *Authority) issue(template *x509.Certificate) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("generate a private key: %w", err)
	}
	template.NotBefore = time.Now().Add(-clockSkew)
	template.BasicConstraintsValid = true

	parent := a.pair.Leaf
	signer := a.pair.PrivateKey
	if parent == nil {
		parent = template
		signer = key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, fmt.Errorf("sign a certificate: %w", err)
	}
	return der, key, nil
}

func encodePEM(blockType string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der})
}
