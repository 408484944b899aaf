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

// ClusterVariable has a URL, on an address that pods can reach. It takes a POST of Mocks, and answers with an Endpoint that reaches them.
const ClusterVariable = "TEST_CLUSTER"

// Mocks are the settings resolve and upstream-ca, the second as the file's content.
type Mocks struct {
	Resolve []string
	Root    string
}

// Share starts the mocks, and a server that reaches them. Under ClusterVariable a cluster takes that server's place.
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
	} else if cluster.Host == "" {
		return world, s.Start()
	}
	return world, s.join(cluster.String(), world)
}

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
	res, err := http.Post(
		cluster,
		"application/json",
		bytes.NewReader(body),
	) //nolint:noctx,gosec // tests have their own timeout, and the URL is theirs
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
