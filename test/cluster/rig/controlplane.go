package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	apiServer = "https://" + Hub + ":6443"
	services  = "10.96.0.0/16"
)

// writeCredentials creates a single certificate that serves as the CA, as every server's certificate and as the
// administrator's. RBAC still applies to service accounts.
func (c *Cluster) writeCredentials(t *testing.T) *tls.Config {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(0, 1, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IPAddresses:           []net.IP{net.ParseIP(Hub), net.ParseIP("10.96.0.1")},
	}
	for _, n := range c.Nodes {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(n.Address))
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	secret, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)

	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	require.NoError(t, os.WriteFile(c.path("cert.pem"), public, 0o600))
	private := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: secret})
	require.NoError(t, os.WriteFile(c.path("key.pem"), private, 0o600))
	require.NoError(t, os.WriteFile(c.Kubeconfig(), fmt.Appendf(nil, `
apiVersion: v1
kind: Config
current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: admin}}]
clusters: [{name: rig, cluster: {server: %q, certificate-authority: cert.pem}}]
users: [{name: admin, user: {client-certificate: cert.pem, client-key: key.pem}}]
`, apiServer), 0o600))

	config := &tls.Config{
		RootCAs:      x509.NewCertPool(),
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS13,
	}
	config.RootCAs.AppendCertsFromPEM(public)
	return config
}

func (c *Cluster) daemon(t *testing.T, program string, args ...string) {
	t.Helper()
	cmd := c.Command(program, args...)
	c.spawn(t, program, cmd)
	t.Cleanup(func() { kill(cmd) })
}

func (c *Cluster) startAPI(t *testing.T) {
	t.Helper()
	cert := c.path("cert.pem")
	key := c.path("key.pem")
	// etcd's data is in memory, so that no write waits for a disk.
	c.daemon(t, "etcd", "--data-dir=/run/etcd", "--logger=zap", "--log-level=warn")
	c.daemon(t, "kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379",
		"--advertise-address="+Hub,
		"--bind-address="+Hub,
		"--tls-cert-file="+cert,
		"--tls-private-key-file="+key,
		"--client-ca-file="+cert,
		"--kubelet-client-certificate="+cert,
		"--kubelet-client-key="+key,
		"--kubelet-preferred-address-types=InternalIP",
		"--service-account-key-file="+cert,
		"--service-account-signing-key-file="+key,
		"--service-account-issuer="+apiServer,
		"--service-cluster-ip-range="+services,
		"--authorization-mode=RBAC",
		"--enable-priority-and-fairness=false",
		"--profiling=false",
	)
}

// startControllers waits for the API server, tells the kubelets to start, and starts the scheduler and the controller
// manager.
func (c *Cluster) startControllers(t *testing.T, credentials *tls.Config) {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: credentials}, Timeout: 5 * time.Second}
	c.Await(t, "the API server", func() bool {
		res, err := client.Get(apiServer + "/readyz") //nolint:noctx // the client has a timeout
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	})
	require.NoError(t, os.WriteFile(c.path("ready"), nil, 0o600))
	common := []string{"--kubeconfig=" + c.Kubeconfig(), "--leader-elect=false", "--secure-port=0"}
	c.daemon(t, "kube-scheduler", common...)
	c.daemon(t, "kube-controller-manager", append(common,
		"--root-ca-file="+c.path("cert.pem"),
		"--flex-volume-plugin-dir=/run/volume-plugins",
		"--service-account-private-key-file="+c.path("key.pem"),
		"--node-monitor-grace-period=15s",
		"--node-monitor-period=1s",
		"--kube-api-qps=100",
	)...)
}
