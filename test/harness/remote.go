package harness

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// ClusterVariable names the environment variable that points a suite at a test cluster. Its value is a URL on an
// address that pods can reach. A POST of Mocks to that URL returns the Endpoint of a server that uses those mocks.
const ClusterVariable = "TEST_CLUSTER"

// Mocks holds a server's resolve and upstream-ca settings. Root is the content of the CA file, not its path.
type Mocks struct {
	Resolve []string
	Root    string
}

// Share starts the mock servers and a Paddock server that uses them. If ClusterVariable is set, it connects to the test
// cluster instead of starting a server.
func (s *Server) Share() (*mock.World, error) {
	cluster, err := url.Parse(os.Getenv(ClusterVariable))
	if err != nil {
		return nil, err
	}
	world, err := mock.StartOn(cmp.Or(cluster.Hostname(), "127.0.0.1"))
	if err == nil {
		err = s.Reach(world)
	}
	if err != nil {
		return nil, err
	}
	if cluster.Host == "" {
		return world, s.Start()
	}
	return world, s.join(cluster.String(), world)
}

// join registers the mocks with the test cluster, and points the client and the CLI at the cluster.
func (s *Server) join(cluster string, world *mock.World) error {
	mocks := Mocks{Root: world.Root}
	for _, entry := range s.Env {
		if overrides, ok := strings.CutPrefix(entry, "PADDOCK_RESOLVE="); ok {
			mocks.Resolve = strings.Split(overrides, ",")
		}
	}
	body, err := json.Marshal(mocks)
	if err != nil {
		return err
	}
	//nolint:noctx,gosec // the test supplies the URL, and has its own timeout
	res, err := http.Post(cluster, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer res.Body.Close()
	var endpoint paddock.Endpoint
	if err := json.NewDecoder(res.Body).Decode(&endpoint); err != nil {
		return fmt.Errorf("the cluster gave no server: %w", err)
	}
	s.Env = append(s.Env, "PADDOCK_URL="+endpoint.URL, "PADDOCK_API_KEY="+endpoint.APIKey)
	s.remote = true
	s.Client, err = paddock.NewClient(paddock.Options{URL: endpoint.URL, APIKey: endpoint.APIKey})
	return err
}
