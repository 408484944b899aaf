//go:build slow

package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/harness"
)

// hostOnly lists the end-to-end tests that use the shared server but depend on its host, with the reason for each.
var hostOnly = map[string]string{
	"TestTheHomeIsPrivate":            "it reads the server's home",
	"TestKeys":                        "it reads the server's SQLite file",
	"TestEnforcementIsReported":       "it compares the limits with what doctor finds on this host",
	"TestEverySandboxActionIsAudited": "it expects its calls to come from loopback",
}

// testEndToEnd runs test/e2e with the cluster's Service as the shared server. Set TEST_E2E to a pattern to run only
// some of the tests.
func testEndToEnd(t *testing.T, s *site) {
	tests := sharedTests(t)
	for name, why := range hostOnly {
		require.Contains(t, tests, name)
		t.Logf("%s is left out, since %s", name, why)
	}
	tests = slices.DeleteFunc(tests, func(name string) bool { return hostOnly[name] != "" })
	s.Upload(t, "code")

	// The suite posts its mocks to this listener, and gets the endpoint once the release has been upgraded to use them.
	listener, err := net.Listen("tcp", rig.Hub+":0")
	require.NoError(t, err)
	defer listener.Close()
	asked := make(chan harness.Mocks, 1)
	ready := make(chan struct{})
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var mocks harness.Mocks
		_ = json.NewDecoder(r.Body).Decode(&mocks)
		asked <- mocks
		<-ready
		_ = json.NewEncoder(w).Encode(paddock.Endpoint{URL: s.URL, APIKey: s.APIKey})
	}))

	pattern := cmp.Or(os.Getenv("TEST_E2E"), "^("+strings.Join(tests, "|")+")$")
	suite := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-timeout=30m", "-parallel=4",
		"-run="+pattern, "-skip=/ordinary_user", ".")
	suite.Dir = suiteDir()
	suite.Env = append(os.Environ(), harness.ClusterVariable+"=http://"+listener.Addr().String())
	suite.Stderr = os.Stderr
	stream, err := suite.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, suite.Start())

	results := make(chan result, 1000)
	go readResults(stream, results)
	select {
	case r := <-results:
		require.FailNow(t, "the suite did not start", r.output)
	case mocks := <-asked:
		s.reach(t, mocks)
		s.forward(t)
		close(ready)
	}

	var passed []string
	for r := range results {
		if r.test == "" {
			t.Log(r.output)
			continue
		}
		t.Run(r.test, func(t *testing.T) {
			t.Log(r.output)
			if !r.passed {
				t.FailNow()
			}
			passed = append(passed, r.test)
		})
	}
	require.NoError(t, suite.Wait())
	if os.Getenv("TEST_E2E") == "" {
		require.ElementsMatch(t, tests, passed)
	}
}

// reach upgrades the release so that it resolves the suite's mocks and trusts their CA.
func (s *site) reach(t *testing.T, mocks harness.Mocks) {
	t.Helper()
	s.Kubectl(t, "create", "configmap", "mocks", "--namespace", rig.Name, "--from-literal=root.pem="+mocks.Root)
	resolve, err := json.Marshal(append(mocks.Resolve, s.witness.override()))
	require.NoError(t, err)
	s.Upgrade(t, fmt.Sprintf(`
settings: {resolve: %s, upstream-ca: /mocks/root.pem}
control:
  extraVolumes: [{name: mocks, configMap: {name: mocks}}]
  extraVolumeMounts: [{name: mocks, mountPath: /mocks}]`, resolve))
	s.AwaitReady(t)
	s.awaitHealthy(t)
}

// forward runs the port-forward that the chart's notes suggest. Without portURL, the URLs of sandboxes' ports only work
// through it.
func (s *site) forward(t *testing.T) {
	t.Helper()
	cmd := s.Command("kubectl", "port-forward", "--namespace", rig.Name, "service/"+rig.Name, "8700:8700")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.Await(t, "the forwarded port", func() bool {
		return errOf(s.clientOf(t, "http://localhost:8700", -1).Me(t.Context())) == nil
	})
}
