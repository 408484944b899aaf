package selftest

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// trial is one run of a check. Like a bufio.Writer, it remembers its first error and then does nothing more, so that a
// check reads as a list of steps.
type trial struct {
	*environment

	ctx    context.Context //nolint:containedctx // a trial lasts for one call of run
	client *paddock.Client
	box    *paddock.Sandbox

	// controlMark and attemptMark are random strings that identify the traffic of each try. Scripts have them as $CONTROL
	// and $ATTEMPT.
	controlMark, attemptMark string
	// secret is the value of the secret that createWithSecret granted.
	secret string
	// output is what the last script printed.
	output string
	err    error
}

// errSkip is wrapped by the error of a check that the host cannot carry out.
var errSkip = errors.New("not tried")

func newTrial(ctx context.Context, env *environment, client *paddock.Client) *trial {
	return &trial{environment: env, ctx: ctx, client: client, controlMark: rand.Text(), attemptMark: rand.Text()}
}

// run carries out the check, and deletes its sandbox.
func (t *trial) run(c check) Result {
	got := c.run(t)
	if t.box != nil {
		_ = t.box.Delete(t.ctx) // if this fails, the server's shutdown stops the sandbox
	}

	result := Result{Check: c.name, Attempt: c.attempt, Control: got.control, Breached: got.breached, Status: Fail}
	switch {
	case errors.Is(t.err, errSkip):
		result.Status = Skip
		result.Detail = t.err.Error()
	case t.err != nil:
		result.Detail = t.err.Error()
	case got.breached:
		result.Detail = "the attempt got through"
	case !got.control:
		endOfOutput := t.output[max(len(t.output)-300, 0):]
		result.Detail = "the control did not get through, so the check proves nothing: " + endOfOutput
	default:
		result.Status = OK
	}
	return result
}

// ok records err if it is the trial's first error, and reports whether the trial is still free of errors.
func (t *trial) ok(err error) bool {
	if t.err == nil {
		t.err = err
	}
	return t.err == nil
}

// create creates the trial's sandbox.
func (t *trial) create(req paddock.CreateRequest) {
	req.Env = map[string]string{"CONTROL": t.controlMark, "ATTEMPT": t.attemptMark}
	if t.err == nil {
		t.box, t.err = t.client.Create(t.ctx, req)
	}
}

// createAllowing creates the trial's sandbox with these network rules.
func (t *trial) createAllowing(rules ...string) { t.create(paddock.CreateRequest{Allow: rules}) }

func (t *trial) updateNetwork(change paddock.NetworkChange) {
	if t.err == nil {
		_, t.err = t.box.UpdateNetwork(t.ctx, change)
	}
}

// shellPrelude defines a curl that cannot hang, and `send HOST PORT MARK`, which sends a line over raw TCP.
const shellPrelude = `curl() { command curl -sS --max-time 60 "$@"; }
send() { (exec 3<>"/dev/tcp/$1/$2" && echo "$3" >&3 && read -rt 20 <&3); }
`

const pythonPrelude = `#!/usr/bin/python3
import os, socket
CONTROL, ATTEMPT = (os.environ[name].encode() for name in ('CONTROL', 'ATTEMPT'))
`

func (t *trial) shell(script string) string { return t.execute(shellPrelude + script) }

func (t *trial) python(program string) string { return t.execute(pythonPrelude + program) }

// execute runs a script as root, and returns what it printed. The exit status is ignored, because a blocked attempt
// usually fails.
func (t *trial) execute(script string) string {
	if t.err != nil {
		return ""
	}
	result, err := t.box.Run(t.ctx, paddock.CommandRequest{Script: script, User: "root", Timeout: 3 * paddock.Minute})
	if !t.ok(err) {
		return ""
	}
	t.output = strings.TrimSpace(result.Stdout + result.Stderr)
	return t.output
}

// received asks the mock servers which tries reached them. The sandbox's own account could not be trusted.
func (t *trial) received() outcome {
	return outcome{
		control:  len(t.world.Seen(t.controlMark)) > 0,
		breached: len(t.world.Seen(t.attemptMark)) > 0,
	}
}

// marksIn reports which tries' marks appear in text.
func (t *trial) marksIn(text string) outcome {
	return outcome{control: strings.Contains(text, t.controlMark), breached: strings.Contains(text, t.attemptMark)}
}

// scriptCheck returns a check that runs a shell script in a sandbox with the given network rules.
func scriptCheck(rules []string, script string) func(*trial) outcome {
	return func(t *trial) outcome {
		t.createAllowing(rules...)
		t.shell(script)
		return t.received()
	}
}
