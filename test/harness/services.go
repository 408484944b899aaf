package harness

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"
)

// Service is a third-party server with dummy credentials. It listens on loopback by default.
type Service struct {
	// URL is the setting to give Paddock, and Env holds the environment variables that go with it.
	URL string
	Env []string

	t       *testing.T
	args    []string
	dir     string
	ready   func() bool
	process *exec.Cmd
}

func freePorts(t *testing.T, n int) (ports []string) {
	t.Helper()
	for range n {
		listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)) //nolint:errcheck // it is TCP
	}
	return ports
}

func newService(t *testing.T, program string, args ...string) *Service {
	t.Helper()
	program = filepath.Join(Root(), ".build", "tools", program)
	require.FileExists(t, program, "`make test-storage` installs it")
	s := &Service{t: t, args: append([]string{program}, args...), dir: t.TempDir()}
	t.Cleanup(s.Stop)
	return s
}

// Start starts the server and waits until it answers. Stored data survives a Stop.
func (s *Service) Start() {
	s.t.Helper()
	var log bytes.Buffer
	s.process = exec.Command(s.args[0], s.args[1:]...) //nolint:noctx // Stop ends it
	s.process.Dir = s.dir
	s.process.Env = []string{"HOME=" + s.dir, "TMPDIR=" + s.dir}
	s.process.Stdout = &log
	s.process.Stderr = &log
	s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, s.process.Start())
	if err := Await(s.args[0], s.ready); err != nil {
		s.Stop()
		require.NoError(s.t, err, log.String())
	}
}

// Stop kills the server.
func (s *Service) Stop() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Freeze suspends the server, so that connections stay open and nothing answers.
func (s *Service) Freeze() { require.NoError(s.t, s.process.Process.Signal(syscall.SIGSTOP)) }

// Thaw undoes Freeze.
func (s *Service) Thaw() { require.NoError(s.t, s.process.Process.Signal(syscall.SIGCONT)) }

// Call makes a request, given as "METHOD URL", and reports whether it succeeded.
func (s *Service) Call(route, body string) bool {
	method, url, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, url, strings.NewReader(body))
	require.NoError(s.t, err)
	req.Header.Set("X-Vault-Token", dummyKey)
	return succeeds(req)
}

// signed makes a signed S3 request and reports whether it succeeded.
func (s *Service) signed(method, url, body string) bool {
	req, err := http.NewRequestWithContext(s.t.Context(), method, url, strings.NewReader(body))
	require.NoError(s.t, err)
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	req.Header.Set("X-Amz-Content-Sha256", sum)
	key := aws.Credentials{AccessKeyID: dummyKey, SecretAccessKey: dummyKey}
	require.NoError(s.t, signer.NewSigner().SignHTTP(s.t.Context(), key, req, sum, "s3", "us-east-1", time.Now()))
	return succeeds(req)
}

func succeeds(req *http.Request) bool {
	res, err := (&http.Client{Timeout: 30 * time.Second}).Do(req)
	if err != nil {
		return false
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	return err == nil && res.StatusCode < http.StatusMultipleChoices
}

const dummyKey = "not-a-real-key"

// S3 starts SeaweedFS with one bucket, which accepts only signed requests.
func S3(t *testing.T) *Service {
	t.Helper()
	return S3On(t, "127.0.0.1")
}

// S3On is S3 on another of this machine's addresses.
func S3On(t *testing.T, host string) *Service {
	t.Helper()
	ports := freePorts(t, 8)
	// SeaweedFS ignores TMPDIR and creates a socket in /tmp for each port.
	t.Cleanup(func() {
		for _, port := range ports {
			sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
			for _, name := range sockets {
				_ = os.Remove(name)
			}
		}
	})
	s := newService(t, "weed", "server", "-dir=.", "-ip="+host, "-ip.bind="+host,
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024",
		"-volume.max=20", "-volume.minFreeSpace=0",
		"-master.port="+ports[0], "-master.port.grpc="+ports[1],
		"-volume.port="+ports[2], "-volume.port.grpc="+ports[3],
		"-filer.port="+ports[4], "-filer.port.grpc="+ports[5],
		"-s3", "-s3.config=s3.json", "-s3.port="+ports[6], "-s3.port.grpc="+ports[7], "-s3.port.iceberg=0")
	identities := fmt.Sprintf(`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%[1]q}],`+
		`"actions":["Admin","Read","Write","List"]}]}`, dummyKey)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "s3.json"), []byte(identities), 0o600))
	s.URL = "s3://bucket/some/prefix?endpoint=http://" + net.JoinHostPort(host, ports[6])
	s.Env = []string{
		"AWS_ACCESS_KEY_ID=" + dummyKey,
		"AWS_SECRET_ACCESS_KEY=" + dummyKey,
		"AWS_EC2_METADATA_DISABLED=true",
	}
	// Each SeaweedFS component answers long before the whole can store anything, so the check is a real S3 write.
	bucket := "http://" + net.JoinHostPort(host, ports[6]) + "/bucket"
	s.ready = func() bool {
		_ = s.signed(http.MethodPut, bucket, "")
		return s.signed(http.MethodPut, bucket+"/probe", "x") &&
			s.signed(http.MethodGet, bucket+"/probe", "") &&
			s.signed(http.MethodPut, bucket+"/probe", strings.Repeat("x", 5<<20)) &&
			s.signed(http.MethodGet, bucket+"/probe", "")
	}
	s.Start()
	return s
}

// Vault starts HashiCorp Vault with one transit key. It also returns the URL of Vault's API.
func Vault(t *testing.T) (s *Service, api string) {
	t.Helper()
	address := "127.0.0.1:" + freePorts(t, 1)[0]
	s = newService(t, "vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id="+dummyKey,
		"-dev-listen-address="+address)
	api = "http://" + address + "/v1"
	s.URL = "hashivault://tenant"
	s.Env = []string{"VAULT_SERVER_URL=http://" + address, "VAULT_SERVER_TOKEN=" + dummyKey}
	s.ready = func() bool { return s.Call("POST "+api+"/sys/mounts/transit", `{"type":"transit"}`) }
	s.Start()
	require.True(t, s.Call("POST "+api+"/transit/keys/tenant", "{}"))
	return s, api
}
