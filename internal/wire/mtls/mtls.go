// Package mtls gives each part of a cluster an identity. Control calls the others, and nothing else may call at all.
package mtls

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"time"
)

// The names of control's replicas, and of the nodes' caches. A runner's is its ID.
const (
	Control = "control"
	Node    = "node"
)

// KeyPurpose is what an authority's seed is derived from the master key for.
const KeyPurpose = "cluster authority"

// IdentityFile is where a pod has its identity.
const IdentityFile = "/run/paddock/identity/identity.pem"

// An identity is worth nothing beyond what it names, so none expires: a sandbox may run for years.
var since, never = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Authority issues identities.
type Authority struct {
	root *x509.Certificate
	key  ed25519.PrivateKey
}

// NewAuthority returns the same one for the same 32 secret bytes, so replicas have nothing to exchange.
func NewAuthority(seed []byte) (*Authority, error) {
	a := &Authority{key: ed25519.NewKeyFromSeed(seed)}
	root := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "Paddock cluster"}, NotBefore: since, NotAfter: never,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, a.key.Public(), a.key)
	if err == nil {
		a.root, err = x509.ParseCertificate(der)
	}
	return a, err
}

// Issue returns an identity as PEM, for Parse.
func (a *Authority) Issue(name string) ([]byte, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: since, NotAfter: never,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if name == Control {
		leaf.ExtKeyUsage = append(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	der, signErr := x509.CreateCertificate(rand.Reader, leaf, a.root, public, a.key)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	var content []byte
	for _, block := range []*pem.Block{{Type: "CERTIFICATE", Bytes: der}, {Type: "CERTIFICATE", Bytes: a.root.Raw}, {Type: "PRIVATE KEY", Bytes: key}} {
		content = append(content, pem.EncodeToMemory(block)...)
	}
	return content, errors.Join(signErr, err)
}

// Identity is Issue for the caller's own use.
func (a *Authority) Identity(name string) (*Identity, error) {
	content, err := a.Issue(name)
	if err != nil {
		return nil, err
	}
	return Parse(content)
}

// Identity is a name with its key, and the authority that it trusts.
type Identity struct {
	pair  tls.Certificate
	roots *x509.CertPool
}

// Parse reads what Issue wrote.
func Parse(content []byte) (*Identity, error) {
	pair, err := tls.X509KeyPair(content, content)
	if err != nil {
		return nil, err
	}
	root, err := x509.ParseCertificate(pair.Certificate[len(pair.Certificate)-1])
	if err != nil {
		return nil, err
	}
	id := &Identity{pair: pair, roots: x509.NewCertPool()}
	id.roots.AddCert(root)
	id.pair.Certificate = pair.Certificate[:1]
	return id, nil
}

// Load reads File.
func Load() (*Identity, error) {
	content, err := os.ReadFile(IdentityFile)
	if err != nil {
		return nil, errors.New("there is no identity at " + IdentityFile + "; this command is for the pods that Paddock's Helm chart describes")
	}
	return Parse(content)
}

// Name is what the identity was issued for.
func (id *Identity) Name() string { return id.pair.Leaf.Subject.CommonName }

// ServerConfig takes calls from control alone, since no other certificate is good for a client.
func (id *Identity) ServerConfig(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.pair}, NextProtos: protocols,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: id.roots, SessionTicketsDisabled: true,
	}
}

// ClientConfig calls only the holder of a name, whoever has its address by now.
func (id *Identity) ClientConfig(name string, protocols ...string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.pair}, NextProtos: protocols, RootCAs: id.roots, ServerName: name}
}
