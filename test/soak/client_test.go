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

// fixedKeyTransport replaces the SDK's idempotency key with the key in the request's context, so that a whole SDK call
// can be repeated under the same key.
type fixedKeyTransport struct{}

var transport = &http.Transport{MaxIdleConnsPerHost: 200}

func (fixedKeyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if key, ok := r.Context().Value(idempotencyKey{}).(string); ok && r.Header.Get("Idempotency-Key") != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Idempotency-Key", key)
	}
	return transport.RoundTrip(r)
}

// client is a simulated user. It is the only user of its sandbox and its volume, so it knows everything that has been
// done to them.
type client struct {
	*soak

	name      string
	random    *rand.Rand
	workCount int
	// hasDatabases is false for a few clients, whose sandboxes come from the default template's warm pool.
	hasDatabases bool

	box       *paddock.Sandbox
	log       expectation
	expiresAt time.Time
	label     string
	snapshots []savedSnapshot
	// stored is the expected content of the volume's file.
	stored string
}

// savedSnapshot is a snapshot and the lines that its log file must have.
type savedSnapshot struct {
	id    string
	lines []string
}

// retryableCodes are the errors that an injected fault can cause, and that stop when the fault does. The empty code
// means that the server did not answer.
var retryableCodes = []string{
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

// retryTimeout is longer than any fault lasts. A call that has not succeeded by then is hung or has failed for good.
const retryTimeout = 5 * time.Minute

// retry repeats a call under one idempotency key until it succeeds or fails with one of the final codes. One call in
// four is repeated after it succeeds, to check that the server does not do the work twice.
func retry[T any](c *client, call func(context.Context) (T, error), final ...string) (result T, err error) {
	ctx, cancel := context.WithTimeout(context.WithValue(c.t.Context(), idempotencyKey{}, crypto.Text()), retryTimeout)
	defer cancel()
	again := c.random.IntN(4) == 0
	for {
		result, err = call(ctx)
		if err == nil && again {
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
		case !slices.Contains(retryableCodes, code):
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

// mustRetry is retry for a call that must eventually succeed.
func mustRetry[T any](c *client, call func(context.Context) (T, error)) T {
	result, _ := retry(c, call)
	return result
}

// stuck is the panic value that stops a client whose model can no longer be trusted.
type stuck struct{ error }

// recoverStuck turns a stuck panic into a test failure. It must be deferred.
func (c *client) recoverStuck() {
	if cause := recover(); cause != nil {
		if _, ours := cause.(stuck); !ours {
			panic(cause)
		}
		c.t.Errorf("%s gives up on %s: %v\n%s", c.name, c.box.ID, cause, debug.Stack())
	}
}

// work performs random operations until ctx is done, and checks the sandbox after each.
func (c *client) work(ctx context.Context) {
	defer c.recoverStuck()
	c.box = c.api.Sandbox("none")
	mustRetry(c, func(ctx context.Context) (*paddock.Volume, error) {
		return c.api.CreateVolume(ctx, paddock.VolumeRequest{Name: c.name})
	})

	var choices []operation
	for _, op := range operations {
		choices = append(choices, slices.Repeat([]operation{op}, op.weight)...)
	}
	c.create()
	for sleep(ctx, between(c.random, 0, 2*time.Second)) {
		op := choices[c.random.IntN(len(choices))]
		op.do(c)
		c.check(op.name)
		c.counts.add("done: " + op.name)
	}
}

// finish checks everything that the client owns, after the faults have stopped.
func (c *client) finish() {
	defer c.recoverStuck()
	c.check("the end")
	c.checkDatabases("the end")
	c.checkVolume()
	for _, snap := range c.snapshots {
		assert.Equal(c.t, snap.lines, c.readLog(c.api.SnapshotFiles(snap.id)), "the snapshot %s", snap.id)
	}
}

// newWork returns a unique name for a piece of work.
func (c *client) newWork() string {
	c.workCount++
	return fmt.Sprint(c.name, "-", c.workCount)
}

const logFile = "/home/user/log"

// readLog returns the lines of the log file, or nil if there is no such file.
func (c *client) readLog(files *paddock.Files) []string {
	content, _ := retry(c, func(ctx context.Context) ([]byte, error) {
		return files.Read(ctx, logFile)
	}, "file_not_found")
	return strings.Fields(string(content))
}

// recoveryOf returns a sandbox's details and the time of its latest recovery, which is zero if it has had none.
func (c *client) recoveryOf(box *paddock.Sandbox) (*paddock.SandboxInfo, time.Time) {
	info := mustRetry(c, box.Info)
	// A sandbox that has crashed reports what it lost only when it runs again, and a fault can delay that.
	for info.Failure != nil || info.State == "starting" {
		c.readLog(box.Files)
		info = mustRetry(c, box.Info)
	}
	if info.Recovery == nil {
		return info, time.Time{}
	}
	return info, info.Recovery.At
}

// check compares the sandbox with the model, then narrows the model to what the sandbox really has.
func (c *client) check(after string) {
	_, before := c.recoveryOf(c.box)
	lines := c.readLog(c.box.Files)
	info, recovered := c.recoveryOf(c.box)
	if !recovered.Equal(before) { // The lines may be from before or after that recovery.
		c.check(after)
		return
	}

	now, err := c.log.explain(lines, recovered)
	assert.NoError(c.t, err, "%s, after %s", c.box.ID, after)
	hasRecovered := !recovered.Equal(c.log.recovered)
	c.log = expectation{[]logState{now}, recovered}
	assert.Equal(c.t, c.label, info.Labels["work"], "%s, after %s", c.box.ID, after)
	assert.WithinDuration(c.t, c.expiresAt, *info.ExpiresAt, 0, "%s, after %s", c.box.ID, after)
	if hasRecovered {
		c.counts.add("recovered")
		c.checkDatabases("a recovery")
	}
}
