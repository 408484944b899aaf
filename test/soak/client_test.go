//go:build soak

package soak

import (
	"cmp"
	"context"
	crypto "crypto/rand"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

type idempotencyKey struct{}

// keying puts a context's idempotency key in place of the SDK's, so that a whole call can be repeated.
type keying struct{}

var transport = &http.Transport{MaxIdleConnsPerHost: 200}

func (keying) RoundTrip(r *http.Request) (*http.Response, error) {
	if key, ok := r.Context().Value(idempotencyKey{}).(string); ok && r.Header.Get("Idempotency-Key") != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Idempotency-Key", key)
	}
	return transport.RoundTrip(r)
}

// client owns one sandbox and one volume, so it knows all that has been done to them.
type client struct {
	*soak

	name   string
	random *rand.Rand
	made   int
	// hasDatabases is unset for a few clients, whose sandboxes come from the pool of the default template.
	hasDatabases bool

	box       *paddock.Sandbox
	log       expectation
	expiresAt time.Time
	label     string
	snapshots []saved
	// stored is what the volume's file holds.
	stored string
}

type saved struct {
	id    string
	lines []string
}

// passing are the failures that a fault explains, and that go when it does. "" is a server that did not answer.
var passing = []string{
	"",
	"unavailable",
	"storage_unavailable",
	"storage_full",
	"host_full",
	"sandbox_restarted",
	"sandbox_failed",
	"sandbox_paused",
	"disk_full",
}

// patience is longer than any fault lasts. Past it, a call hangs or fails for good.
const patience = 5 * time.Minute

// insist repeats a call under one key until it succeeds, or fails with one of some codes.
func insist[T any](c *client, call func(context.Context) (T, error), final ...string) (result T, err error) {
	ctx, cancel := context.WithTimeout(context.WithValue(c.t.Context(), idempotencyKey{}, crypto.Text()), patience)
	defer cancel()
	for again := c.random.IntN(4) == 0; ; {
		if result, err = call(ctx); err == nil && again {
			again = false
			c.counts.add("repeated after its success")
			continue
		}
		code := paddock.ErrorCode(err)
		if err != nil {
			c.counts.add("failure: " + cmp.Or(code, "no answer"))
		}
		switch {
		case err == nil || slices.Contains(final, code):
			return result, err
		case ctx.Err() != nil:
			panic(stuck{err})
		case !slices.Contains(passing, code):
			c.t.Errorf("%s: %s: %v", c.name, code, err)
			if code != "internal" {
				panic(stuck{err})
			}
		case code == "sandbox_failed" && c.box != nil:
			_, _ = c.box.Resume(c.t.Context(), paddock.ResumeRequest{})
		}
		time.Sleep(between(c.random, 100*time.Millisecond, time.Second))
	}
}

// sure is insist for a call that must succeed in the end.
func sure[T any](c *client, call func(context.Context) (T, error)) T {
	result, _ := insist(c, call)
	return result
}

// stuck ends a client whose model can no longer be trusted.
type stuck struct{ error }

func (c *client) giveUp() {
	if cause := recover(); cause != nil {
		if _, ours := cause.(stuck); !ours {
			panic(cause)
		}
		c.t.Errorf("%s gives up on %s: %v\n%s", c.name, c.box.ID, cause, debug.Stack())
	}
}

func (c *client) work(ctx context.Context) {
	defer c.giveUp()
	c.box = c.api.Sandbox("none")
	sure(c, func(ctx context.Context) (*paddock.Volume, error) {
		return c.api.CreateVolume(ctx, paddock.VolumeRequest{Name: c.name})
	})
	var choices []operation
	for _, op := range operations {
		choices = append(choices, slices.Repeat([]operation{op}, op.weight)...)
	}
	for c.create(); rest(ctx, between(c.random, 0, 2*time.Second)); {
		op := choices[c.random.IntN(len(choices))]
		op.do(c)
		c.check(op.name)
		c.counts.add("done: " + op.name)
	}
}

func (c *client) finish() {
	defer c.giveUp()
	c.check("the end")
	c.checkDatabases("the end")
	c.checkVolume()
	for _, snap := range c.snapshots {
		assert.Equal(c.t, snap.lines, c.read(c.api.SnapshotFiles(snap.id)), "the snapshot %s", snap.id)
	}
}

func (c *client) newWork() string {
	c.made++
	return fmt.Sprint(c.name, "-", c.made)
}

const logFile = "/home/user/log"

func (c *client) read(files *paddock.Files) []string {
	content, _ := insist(
		c,
		func(ctx context.Context) ([]byte, error) { return files.Read(ctx, logFile) },
		"file_not_found",
	)
	return strings.Fields(string(content))
}

// recoveryOf is when a sandbox last came back from a death.
func (c *client) recoveryOf(box *paddock.Sandbox) (*paddock.SandboxInfo, time.Time) {
	info := sure(c, box.Info)
	return info, cmp.Or(info.Recovery, &paddock.Recovery{}).At
}

// check compares the sandbox with the model, which then knows what it has.
func (c *client) check(after string) {
	_, before := c.recoveryOf(c.box)
	lines := c.read(c.box.Files)
	info, recovered := c.recoveryOf(c.box)
	if !recovered.Equal(before) { // the lines may be from either side of that
		c.check(after)
		return
	}
	now, err := c.log.explain(lines, recovered)
	assert.NoError(c.t, err, "%s, after %s", c.box.ID, after)
	hasRecovered := !recovered.Equal(c.log.recovered)
	c.log = expectation{[]past{now}, recovered}
	assert.Equal(c.t, c.label, info.Labels["work"], "%s, after %s", c.box.ID, after)
	assert.WithinDuration(c.t, c.expiresAt, *info.ExpiresAt, 0, "%s, after %s", c.box.ID, after)
	if hasRecovered {
		c.counts.add("recovered")
		c.checkDatabases("a recovery")
	}
}
