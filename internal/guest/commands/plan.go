package commands

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// maxInlineScript is well under what Linux passes as one argument.
const maxInlineScript = 100 << 10

// plan is a request with every default filled in.
type plan struct {
	user *users.User
	cwd  string
	env  map[string]string
	argv []string
	// scriptFile holds a script that could not be an argument.
	scriptFile string
}

// refusal is a program that cannot be run, with the status that a shell would give.
type refusal struct {
	code    int32
	message string
}

func (r *refusal) Error() string { return r.message }

func newPlan(req *guestpb.StartRequest, settings *guestpb.Settings) (*plan, error) {
	user, err := users.Lookup(cmp.Or(req.GetUser(), settings.GetUser()))
	if err != nil {
		return nil, err
	}
	p := &plan{user: user, cwd: user.Resolve(settings.GetCwd(), req.GetCwd()), argv: req.GetArgv()}
	if err := p.checkCwd(); err != nil {
		return nil, err
	}
	shell := "/bin/bash"
	if unix.Access(shell, unix.X_OK) != nil {
		shell = "/bin/sh"
	}
	p.env = map[string]string{"PATH": guestapi.DefaultPath, "HOME": user.Home, "USER": user.Name, "LOGNAME": user.Name, "SHELL": shell}
	if req.GetTerminal() != nil {
		p.env["TERM"] = "xterm-256color"
	}
	maps.Copy(p.env, settings.GetEnv())
	maps.Copy(p.env, req.GetEnv())

	switch script := req.GetScript(); {
	case len(p.argv) > 0:
	case script == "":
		p.argv = []string{shell, "-l"}
	case strings.HasPrefix(script, "#!"):
		err = p.saveScript(req.GetId(), script)
		p.argv = []string{p.scriptFile}
	case len(script) > maxInlineScript:
		err = p.saveScript(req.GetId(), script)
		p.argv = []string{shell, p.scriptFile}
	default:
		p.argv = []string{shell, "-c", "--", script}
	}
	return p, err
}

func (p *plan) checkCwd() error {
	// The final dot makes this a test of entering the folder.
	err := p.user.Do(func() error { return unix.Stat(p.cwd+"/.", &unix.Stat_t{}) })
	if err != nil {
		return errdefs.New(errdefs.Invalid, "%s cannot run a command in %q: %v", p.user.Name, p.cwd, err).
			WithHint("create that folder first, or choose another cwd")
	}
	return nil
}

// saveScript uses memory, so that a script can still run when the disk is full.
func (p *plan) saveScript(id, script string) error {
	p.scriptFile = "/dev/shm/.script-" + id
	err := p.user.Do(func() error { return os.WriteFile(p.scriptFile, []byte(script), 0o700) })
	if err != nil {
		p.cleanUp()
	}
	return err
}

func (p *plan) cleanUp() {
	if p.scriptFile != "" {
		_ = os.Remove(p.scriptFile)
	}
}

func (p *plan) run(name string, table *process.Table, stdio *stdio) (*process.Tree, error) {
	program, err := p.lookPath()
	if err != nil {
		return nil, err
	}
	attr := &syscall.ProcAttr{
		Dir:   p.cwd,
		Files: stdio.childFDs(),
		Sys: &syscall.SysProcAttr{
			Setsid:     true,
			Setctty:    stdio.terminal,
			Credential: &syscall.Credential{Uid: p.user.UID, Gid: p.user.GID, Groups: p.user.Groups},
		},
	}
	for _, key := range slices.Sorted(maps.Keys(p.env)) {
		attr.Env = append(attr.Env, key+"="+p.env[key])
	}
	tree, err := table.Start(name, program, p.argv, attr)
	if errors.Is(err, syscall.ENOEXEC) && isPlainScript(p.head(program)) {
		// As in a shell, a text file with no #! line is a shell script.
		tree, err = table.Start(name, "/bin/sh", slices.Concat([]string{"sh", program}, p.argv[1:]), attr)
	}
	errno, bare := err.(syscall.Errno) //nolint:errorlint // only exec's own error is bare
	if !bare || errno == syscall.EAGAIN || errno == syscall.E2BIG {
		return tree, err
	}
	return nil, p.refuse(program, errno)
}

func (p *plan) lookPath() (string, error) {
	name := p.argv[0]
	if strings.Contains(name, "/") {
		return p.user.Resolve(p.cwd, name), nil
	}
	for dir := range strings.SplitSeq(p.env["PATH"], ":") {
		program := p.user.Resolve(p.cwd, dir) + "/" + name
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return program, nil
		}
	}
	message := name + ": command not found"
	if strings.ContainsAny(name, " |;&") {
		message += "; for a line of shell, use a script or sh -c"
	}
	return "", &refusal{code: 127, message: message}
}

func (p *plan) refuse(program string, errno syscall.Errno) error {
	r := &refusal{code: 126, message: fmt.Sprintf("%s: %v", p.argv[0], errno)}
	head := p.head(program)
	if errno == syscall.ENOENT {
		r.code = 127
		if line, _, _ := strings.Cut(head, "\n"); strings.HasPrefix(line, "#!") {
			r.message = fmt.Sprintf("%s: its interpreter was not found: %q", p.argv[0], line)
		}
	}
	if cause := encodingFault(p.argv[0], head); cause != "" && errno != syscall.EACCES {
		r.message = cause
	}
	return r
}
