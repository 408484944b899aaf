package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

const (
	downloadSize = 500_000_000
	// keepAliveRequests is the number of requests sent over one connection.
	keepAliveRequests = 1000
)

// client builds a command that gets a URL count times and prints how long each request took. The address is empty in a
// sandbox. On the host, it is the server's address.
type client func(count int, url, address string) []string

func fetchClient(count int, url, address string) []string {
	argv := []string{"./fetch", strconv.Itoa(count), url}
	if address != "" {
		argv = append(argv, address)
	}
	return argv
}

func curlClient(count int, url, address string) []string {
	argv := []string{
		"curl", "--silent", "--show-error", "--fail", "--http1.1", "--insecure", "--write-out", "%{time_total}\n",
		fmt.Sprintf("%s?[1-%d]", url, count),
	}
	if count == 1 {
		argv = append(argv, "--output", "/dev/null")
	}
	if address != "" {
		argv = append(argv, "--connect-to", "::"+address)
	}
	return argv
}

// medians returns the median seconds that a request takes from the sandbox and from the host, over 5 rounds.
func (b *bench) medians(
	ctx context.Context,
	s *harness.Server,
	box *paddock.Sandbox,
	c client,
	count int,
	url string,
) (medians [2]float64, err error) {
	var times [2][]float64
	for range 5 {
		inside, err := box.Run(ctx, paddock.CommandRequest{Argv: c(count, url, "")})
		if err != nil {
			return medians, err
		}

		argv := c(count, url, b.world.HTTPS)
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir = b.dir
		cmd.Env = []string{"SSL_CERT_FILE=" + filepath.Join(s.Dir, "world.pem")}
		host := harness.Run(cmd)
		if !inside.OK() || host.Status != 0 {
			return medians, fmt.Errorf("%s failed: %s%s", argv[0], inside.Stderr, host.Stderr)
		}

		for i, output := range []string{inside.Stdout, host.Stdout} {
			for field := range strings.FieldsSeq(output) {
				seconds, err := strconv.ParseFloat(field, 64)
				if err != nil {
					return medians, err
				}
				times[i] = append(times[i], seconds)
			}
		}
	}

	for i, all := range times {
		medians[i] = percentile(all, 50)
	}
	return medians, nil
}

// gatewaySandbox adds the download routes to the mock server, and creates a sandbox that may reach them and has the
// fetch program.
func (b *bench) gatewaySandbox(ctx context.Context, s *harness.Server) (*paddock.Sandbox, error) {
	block := make(noise, 1<<20+1)
	_, _ = rand.Read(block)
	b.world.Mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(downloadSize))
		_, _ = io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(block, 0, downloadSize), make([]byte, 256<<10))
	})
	b.world.Mux.HandleFunc("/small", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat(" ", 200))
	})

	fetch := filepath.Join(b.dir, "fetch")
	build := exec.CommandContext(ctx, "go", "build", "-C", harness.Root(), "-o", fetch, "./bench/fetch")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}

	secret := paddock.SecretRequest{
		Name:   "KEY",
		Value:  rand.Text(),
		Scope:  []string{"secret.test"},
		Header: new("Authorization"),
	}
	if _, err := s.Client.SetSecret(ctx, secret); err != nil {
		return nil, err
	}
	box, err := s.Client.Create(ctx, paddock.CreateRequest{
		Allow:   []string{"plain.test", "tcp://tunnel.test:443"},
		Secrets: []string{"KEY"},
	})
	if err != nil {
		return nil, err
	}
	_, err = box.Files.Upload(ctx, fetch, "fetch")
	return box, err
}

// gateway measures HTTPS throughput and latency through the gateway, against the same client on the host.
func (b *bench) gateway(ctx context.Context, s *harness.Server) error {
	box, err := b.gatewaySandbox(ctx, s)
	if err != nil {
		return err
	}
	for _, route := range []struct {
		name, host string
		client     client
	}{
		{"Go", "plain.test", fetchClient},
		{"Go, with a secret", "secret.test", fetchClient},
		{"curl", "plain.test", curlClient},
		{"curl, in an unread tunnel", "tunnel.test", curlClient},
	} {
		large, err := b.medians(ctx, s, box, route.client, 1, "https://"+route.host+"/large")
		if err != nil {
			return err
		}
		small, err := b.medians(ctx, s, box, route.client, keepAliveRequests, "https://"+route.host+"/small")
		if err != nil {
			return err
		}

		ratio := large[1] / large[0]
		added := (small[0] - small[1]) * 1000
		b.row(
			"HTTPS download: "+route.name,
			fmt.Sprintf("%.0f MB/s", downloadSize/1e6/large[0]),
			"from the host",
			fmt.Sprintf("%.0f MB/s", downloadSize/1e6/large[1]),
			fmt.Sprintf("%.2fx", ratio),
			verdict(ratio >= 0.5, "at least 0.5x"),
		)
		b.row(
			"keep-alive request: "+route.name,
			fmt.Sprintf("%.2f ms", small[0]*1000),
			"from the host",
			fmt.Sprintf("%.2f ms", small[1]*1000),
			fmt.Sprintf("+%.2f ms", added),
			verdict(added <= 1, "at most +1 ms"),
		)
	}
	return nil
}
