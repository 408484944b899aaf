//go:build slow

package cluster

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/wire/mtls"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/harness"
)

func testCredentials(t *testing.T, s *site) {
	first := s.create(t, paddock.CreateRequest{}).pod()
	second := s.create(t, paddock.CreateRequest{}).pod()
	replica := s.replicas(t)[0]
	cache := s.pods(t, "node")[0]

	t.Run("only the server's pods have credentials", func(t *testing.T) {
		_, bucketKey, _ := strings.Cut(s.S3.Env[1], "=")
		secrets := map[string]string{
			"the bucket's key":          bucketKey,
			"the database's password":   harness.PostgresPassword,
			"the master key":            s.Key(t, "master-key"),
			"the operator's key":        s.APIKey,
			"a service account's token": "eyJhbGciOiJFUzI1NiIsImtpZCI6",
		}
		for what, secret := range secrets {
			require.NotEmpty(t, s.find(t, replica, secret), "the search finds %s where it is", what)
			require.Empty(t, s.find(t, first, secret), what)
			require.Empty(t, s.find(t, cache, secret), what)
		}
	})

	t.Run("a sandbox's pod is confined", func(t *testing.T) {
		node := s.Node(t, first.Spec.NodeName)
		script := fmt.Sprintf("for p in %s; do grep -qa paddock $p/cmdline && grep -s Seccomp: $p/status; done | sort -u",
			strings.Join(processesOf(t, node, first), " "))
		require.Equal(t, "Seccomp:\t2", node.Run(t, script))
		require.False(t, *first.Spec.Containers[0].SecurityContext.Privileged)
		for _, mount := range first.Spec.Containers[0].VolumeMounts {
			require.True(t, mount.ReadOnly || mount.Name == "state" || mount.Name == "tmp", mount.Name)
		}
	})

	t.Run("a runner's certificate gives no access to other pods", func(t *testing.T) {
		encoded := s.Get(`{.data.identity\.pem}`, "secret", first.Name, "--namespace", rig.Sandboxes)
		content, err := base64.StdEncoding.DecodeString(encoded)
		require.NoError(t, err)
		identity, err := mtls.Parse(content)
		require.NoError(t, err)
		require.Equal(t, first.Name, identity.Name())

		// Each of these servers presents a valid certificate and rejects the runner's.
		for name, address := range map[string]string{
			first.Name:   first.Status.PodIP + ":8702",
			second.Name:  second.Status.PodIP + ":8702",
			mtls.Node:    cache.Status.PodIP + ":8702",
			mtls.Control: replica.Status.PodIP + ":8701",
		} {
			config := identity.ClientConfig(name)
			require.ErrorContains(t, dialAndRead(address, config), "remote error: tls: bad certificate", name)
			config.Certificates = nil
			require.ErrorContains(t, dialAndRead(address, config), "remote error: tls: certificate required", name)
		}

		var wrongName *tls.CertificateVerificationError
		err = dialAndRead(net.JoinHostPort(first.Status.PodIP, "8702"), identity.ClientConfig(second.Name))
		require.ErrorAs(t, err, &wrongName, "one pod cannot answer for another")
	})
}

// find lists the files that contain text, among the environments and command lines of a pod's processes and the volumes
// that the kubelet has mounted for the pod.
func (s *site) find(t *testing.T, p core.Pod, text string) string {
	t.Helper()
	node := s.Node(t, p.Spec.NodeName)
	places := "/var/lib/kubelet/pods/" + string(p.UID) + "/volumes"
	for _, process := range processesOf(t, node, p) {
		places += " " + process + "/environ " + process + "/cmdline"
	}
	// The size limit skips the guest's disk, which is a large sparse file.
	script := fmt.Sprintf("find %s -type f -size -2048k 2>/dev/null | xargs -d'\\n' grep -lsF -- '%s' || true",
		places, text)
	return node.Run(t, script)
}

// dialAndRead connects and then reads, because a TLS 1.3 client only learns on its first read that the server rejected
// its certificate.
func dialAndRead(address string, config *tls.Config) error {
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	return errOf(io.ReadAll(conn))
}
