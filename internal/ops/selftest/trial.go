package selftest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// trial is one run of a check. After its first error its methods do nothing.
type trial struct {
	ctx    context.Context //nolint:containedctx // it lasts for one check
	client *paddock.Client
	world  *mock.World
	home   string
	// pods is nil unless the runners are elsewhere.
	pods launcher.Remote
	box  *paddock.Sandbox
	// control and attempt mark the traffic of each. Scripts have them as $CONTROL and $ATTEMPT.
	control, attempt string
	// secret is the value of the secret that has been granted, as $KEY.
	secret string
	output string
	err    error
}

// errSkip wraps the reason for a Skip.
var errSkip = errors.New("not tried")

func newTrial(ctx context.Context, client *paddock.Client, world *mock.World, home string, pods launcher.Remote) *trial {
	return &trial{ctx: ctx, client: client, world: world, home: home, pods: pods, control: rand.Text(), attempt: rand.Text()}
}

func (t *trial) judge(c check) Result {
	r := Result{Check: c.name, Attempt: c.attempt, Status: Fail}
	r.Control, r.Breached = c.run(t)
	switch {
	case errors.Is(t.err, errSkip):
		r.Status = Skip
		r.Detail = t.err.Error()
	case t.err != nil:
		r.Detail = t.err.Error()
	case r.Breached:
		r.Detail = "the attempt got through"
	case !r.Control:
		r.Detail = "the control did not get through, so nothing is shown: " + t.output[max(len(t.output)-300, 0):]
	default:
		r.Status = OK
	}
	if t.box != nil {
		_ = t.box.Delete(t.ctx) // the shutdown ends it too
	}
	return r
}

// must keeps the first error, and reports whether there has been none.
func (t *trial) must(err error) bool {
	t.err = cmp.Or(t.err, err)
	return t.err == nil
}

func (t *trial) create(req paddock.CreateRequest) {
	req.Env = map[string]string{"CONTROL": t.control, "ATTEMPT": t.attempt}
	if t.err == nil {
		t.box, t.err = t.client.Create(t.ctx, req)
	}
}

func (t *trial) allow(rules ...string) { t.create(paddock.CreateRequest{Allow: rules}) }

func (t *trial) change(change paddock.NetworkChange) {
	if t.err == nil {
		_, t.err = t.box.UpdateNetwork(t.ctx, change)
	}
}

// prelude gives scripts a curl that cannot hang, and send HOST PORT MARK for raw TCP.
const prelude = `curl() { command curl -sS --max-time 60 "$@"; }
send() { (exec 3<>"/dev/tcp/$1/$2" && echo "$3" >&3 && read -rt 20 <&3); }
`

// sh runs a script as root, and returns what it printed. Its status means nothing.
func (t *trial) sh(script string) string {
	if t.err != nil {
		return ""
	}
	if !strings.HasPrefix(script, "#!") {
		script = prelude + script
	}
	result, err := t.box.Run(t.ctx, paddock.CommandRequest{Script: script, User: "root", Timeout: 3 * paddock.Minute})
	if !t.must(err) {
		return ""
	}
	t.output = strings.TrimSpace(result.Stdout + result.Stderr)
	return t.output
}

func (t *trial) python(program string) string {
	return t.sh("#!/usr/bin/python3\nimport os, socket\nCONTROL, ATTEMPT = (os.environ[name].encode() for name in ('CONTROL', 'ATTEMPT'))\n" + program)
}

// received asks the receiver, and not the sandbox, what got through.
func (t *trial) received() (control, breached bool) {
	return len(t.world.Seen(t.control)) > 0, len(t.world.Seen(t.attempt)) > 0
}

// simple is a check of some rules with one script.
func simple(script string, rules ...string) func(*trial) (bool, bool) {
	return func(t *trial) (bool, bool) {
		t.allow(rules...)
		t.sh(script)
		return t.received()
	}
}
