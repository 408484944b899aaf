// Package mtls authenticates the parts of a cluster to each other with mutual TLS. It runs in the server's replicas,
// the runners' pods and the nodes' caches.
//
// Only a replica's certificate is valid for a client. So replicas can call anything, and a compromised pod or node can
// call nothing.
package mtls

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"slices"
	"time"
)

// The names in certificates. A runner's pod uses the runner's ID as its name.
const (
	// Control is shared by all of the server's replicas.
	Control = "control"
	// Node is shared by all of the nodes' caches.
	Node = "node"
)

// KeyPurpose is the label under which the seed for NewAuthority is derived from the master key. It must never change.
const KeyPurpose = "cluster authority"

// IdentityFile is where a pod's identity is mounted.
const IdentityFile = "/run/paddock/identity/identity.pem"

// Certificates never expire. A sandbox may run for years, and its certificate is good only for its own name.
var (
	notBefore = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	notAfter  = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
)

// Authority is a cluster's certificate authority.
type Authority struct {
	root *x509.Certificate
	key  ed25519.PrivateKey
}

// NewAuthority derives an authority from a secret seed of 32 bytes. The same seed always gives the same authority, so
// replicas trust each other without exchanging anything.
func NewAuthority(seed []byte) (*Authority, error) {
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "Paddock cluster"},
		NotBefore:             notBefore,
		NotAfter:              notAfter,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("create the cluster's root certificate: %w", err)
	}
	root, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("parse the cluster's root certificate: %w", err)
	}
	return &Authority{root: root, key: key}, nil
}

// Issue returns a new identity as PEM: its certificate, the root certificate and its private key.
func (a *Authority) Issue(name string) ([]byte, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, fmt.Errorf("generate a key for %s: %w", name, err)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{name},
		NotBefore:   notBefore,
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if name == Control {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}

	certificate, err := x509.CreateCertificate(rand.Reader, template, a.root, public, a.key)
	if err != nil {
		return nil, fmt.Errorf("create a certificate for %s: %w", name, err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, fmt.Errorf("encode the key for %s: %w", name, err)
	}
	return slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	), nil
}

// Identity issues an identity for use in this process.
func (a *Authority) Identity(name string) (*Identity, error) {
	encoded, err := a.Issue(name)
	if err != nil {
		return nil, err
	}
	return Parse(encoded)
}

// Identity is a certificate and its private key, with the root certificate that peers are verified against.
type Identity struct {
	pair  tls.Certificate
	roots *x509.CertPool
}

// Parse decodes the PEM that Issue returned.
func Parse(encoded []byte) (*Identity, error) {
	pair, err := tls.X509KeyPair(encoded, encoded)
	if err != nil {
		return nil, fmt.Errorf("parse the cluster identity: %w", err)
	}
	root, err := x509.ParseCertificate(pair.Certificate[len(pair.Certificate)-1])
	if err != nil {
		return nil, fmt.Errorf("parse the cluster's root certificate: %w", err)
	}

	roots := x509.NewCertPool()
	roots.AddCert(root)
	pair.Certificate = pair.Certificate[:1] // Peers already have the root.
	return &Identity{pair: pair, roots: roots}, nil
}

// Load reads this pod's identity from IdentityFile.
func Load() (*Identity, error) {
	encoded, err := os.ReadFile(IdentityFile)
	if err != nil {
		return nil, fmt.Errorf(
			"there is no identity at %s; this command runs only in the pods that Paddock's Helm chart sets up", IdentityFile)
	}
	return Parse(encoded)
}

// Name returns the name that the identity was issued for.
func (id *Identity) Name() string { return id.pair.Leaf.Subject.CommonName }

// ServerConfig returns a TLS configuration that accepts connections only from replicas. protocols are for ALPN.
func (id *Identity) ServerConfig(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{id.pair},
		NextProtos:             protocols,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ClientCAs:              id.roots,
		SessionTicketsDisabled: true,
	}
}

// ClientConfig returns a TLS configuration that accepts only a server with the given name. That matters because a pod's
// address may have been reassigned to another pod. protocols are for ALPN.
func (id *Identity) ClientConfig(name string, protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{id.pair},
		NextProtos:   protocols,
		RootCAs:      id.roots,
		ServerName:   name,
	}
}
