package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

const (
	downloadSize = 500_000_000
	// keptAlive is how many requests go over one connection.
	keptAlive = 1000
)

// curl runs the same curl command in a sandbox, and on the host straight to the server.
type curl struct {
	box     *paddock.Sandbox
	address string
	root    string
}

// medians returns that of the numbers that curl prints, in the sandbox and on the host, over 5 turns each.
func (c curl) medians(ctx context.Context, args ...string) (medians [2]float64, err error) {
	args = append([]string{"curl", "--silent", "--show-error", "--fail"}, args...)
	var numbers [2][]float64
	for range 5 {
		inside, err := c.box.Run(ctx, paddock.CommandRequest{Argv: args})
		if err != nil {
			return medians, err
		}
		host := harness.Run(exec.CommandContext(ctx, args[0], append(args[1:], "--noproxy", "*", "--cacert", c.root, "--connect-to", "::"+c.address)...))
		if !inside.OK() || host.Status != 0 {
			return medians, fmt.Errorf("curl failed: %s%s", inside.Stderr, host.Stderr)
		}
		for i, output := range []string{inside.Stdout, host.Stdout} {
			for field := range strings.FieldsSeq(output) {
				number, err := strconv.ParseFloat(field, 64)
				if err != nil {
					return medians, err
				}
				numbers[i] = append(numbers[i], number)
			}
		}
	}
	for i, all := range numbers {
		slices.Sort(all)
		medians[i] = all[len(all)/2]
	}
	return medians, nil
}

func (b *bench) gateway(ctx context.Context, s *harness.Server) error {
	block := make(noise, 1<<20+1)
	_, _ = rand.Read(block)
	b.world.Mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(downloadSize))
		_, _ = io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(block, 0, downloadSize), make([]byte, 256<<10))
	})
	b.world.Mux.HandleFunc("/small", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strings.Repeat(" ", 200)) })
	secret := paddock.SecretRequest{Name: "KEY", Value: rand.Text(), Scope: []string{"secret.test"}, Header: new("Authorization")}
	if _, err := s.Client.SetSecret(ctx, secret); err != nil {
		return err
	}
	box, err := s.Client.Create(ctx, paddock.CreateRequest{Allow: []string{"plain.test"}, Secrets: []string{"KEY"}})
	if err != nil {
		return err
	}
	c := curl{box: box, address: b.world.HTTPS, root: filepath.Join(s.Dir, "world.pem")}
	for _, way := range []struct{ name, version, host string }{
		{"HTTP/1.1", "--http1.1", "plain.test"}, {"HTTP/2", "--http2", "plain.test"}, {"HTTP/1.1 with a secret", "--http1.1", "secret.test"},
	} {
		rates, err := c.medians(ctx, way.version, "--output", "/dev/null", "--write-out", "%{speed_download}\n", "https://"+way.host+"/large")
		if err != nil {
			return err
		}
		ratio := rates[0] / rates[1]
		b.row("HTTPS download, "+way.name, fmt.Sprintf("%.0f MB/s", rates[0]/1e6), "from the host", fmt.Sprintf("%.0f MB/s", rates[1]/1e6),
			fmt.Sprintf("%.2fx", ratio), verdict(ratio >= 0.3, "at least 0.3x"))
		times, err := c.medians(ctx, way.version, "--write-out", "%{time_total}\n", fmt.Sprintf("https://%s/small?[1-%d]", way.host, keptAlive))
		if err != nil {
			return err
		}
		added := (times[0] - times[1]) * 1000
		b.row("keep-alive request, "+way.name, fmt.Sprintf("%.2f ms", times[0]*1000), "from the host", fmt.Sprintf("%.2f ms", times[1]*1000),
			fmt.Sprintf("+%.2f ms", added), verdict(added <= 1, "at most +1 ms"))
	}
	return nil
}
