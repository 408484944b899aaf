package controltest

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Program is something that a fake guest can run. It returns its exit status, and must return once ctx ends, which
// happens when it is signalled or times out.
//
// Every guest has these programs, and [WithProgram] adds others:
//
//	echo [-n] WORD...   cat [FILE...]   sleep SECONDS   true   false   pwd   whoami
//	mkdir DIR...        rm PATH...      mv FROM TO      touch FILE...
//	sh, bash            with -c SCRIPT, a file, or lines on the standard input
//
// Scripts run in sh. It knows quotes, variables, the separators ; && || and newline, the redirections < > >> and >&2,
// and the commands exit, cd, export, exec and NAME=VALUE. It has no pipes, loops or globs.
//
// A cell is a script too, in any language. Its context keeps its variables, a non-zero status is its error, and two
// more programs give it results. Each takes a JSON object with a value for each media type:
//
//	display '{"text/html": "<b>shown</b>"}'
//	value '{"text/plain": "42"}'
type Program func(ctx context.Context, p *Process) int

// Process is what a Program runs with.
type Process struct {
	// Args begins with the program's name.
	Args           []string
	Env            map[string]string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	user    user
	command *command
}

// Guest returns the guest that the process is in. It changes when the sandbox resumes.
func (p *Process) Guest() *Guest { return p.command.guest.Load() }

// Path returns the absolute form of a path, from the process's directory.
func (p *Process) Path(name string) string { return joinPath(p.Dir, name) }

// Trap makes every signal but SIGKILL go to the returned channel, by a name such as SIGTERM, instead of ending the
// command.
func (p *Process) Trap() <-chan string {
	p.command.Lock()
	defer p.command.Unlock()
	p.command.trapped = make(chan string, 1)
	return p.command.trapped
}

// status prints an error, if there is one, and returns the matching exit status.
func (p *Process) status(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintf(p.Stderr, "%s: %v\n", p.Args[0], err)
	return 1
}

// operands returns the arguments that are not flags.
func (p *Process) operands() []string {
	return slices.DeleteFunc(slices.Clone(p.Args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// execute runs the program that a process's first argument names, in any directory.
func execute(ctx context.Context, p *Process) int {
	program := p.Guest().runner.host.programs[path.Base(p.Args[0])]
	if program == nil {
		fmt.Fprintf(p.Stderr, "%s: command not found\n", p.Args[0])
		return 127
	}
	return program(ctx, p)
}

func builtInPrograms() map[string]Program {
	return map[string]Program{
		"sh":      runShell,
		"bash":    runShell,
		"echo":    echo,
		"cat":     cat,
		"sleep":   sleep,
		"mv":      move,
		"true":    func(context.Context, *Process) int { return 0 },
		"false":   func(context.Context, *Process) int { return 1 },
		"pwd":     func(_ context.Context, p *Process) int { return p.print(p.Stdout, p.Dir+"\n") },
		"whoami":  func(_ context.Context, p *Process) int { return p.print(p.Stdout, p.user.name+"\n") },
		"display": func(_ context.Context, p *Process) int { return p.printResult(outputWriter{p.command, displayStream}) },
		"value":   func(_ context.Context, p *Process) int { return p.printResult(outputWriter{p.command, valueStream}) },
		"mkdir":   forEachPath(func(p *Process, name string) error { return p.Guest().files.mkdir(p.user, name, 0o755) }),
		"rm":      forEachPath(func(p *Process, name string) error { return p.Guest().files.remove(p.user, name, true) }),
		"touch":   forEachPath(func(p *Process, name string) error { return p.appendFile(name, nil) }),
	}
}

func forEachPath(action func(p *Process, name string) error) Program {
	return func(_ context.Context, p *Process) int {
		for _, name := range p.operands() {
			if err := action(p, p.Path(name)); err != nil {
				return p.status(err)
			}
		}
		return 0
	}
}

func (p *Process) print(w io.Writer, text string) int {
	_, err := io.WriteString(w, text)
	return p.status(err)
}

func (p *Process) printResult(w io.Writer) int { return p.print(w, strings.Join(p.Args[1:], " ")) }

func (p *Process) appendFile(name string, data []byte) error {
	files := p.Guest().files
	old, _ := files.read(p.user, name) // the write reports any problem but a missing file
	return files.write(p.user, name, slices.Concat(old, data), nil, nil)
}

func echo(_ context.Context, p *Process) int {
	if len(p.Args) > 1 && p.Args[1] == "-n" {
		return p.print(p.Stdout, strings.Join(p.Args[2:], " "))
	}
	return p.print(p.Stdout, strings.Join(p.Args[1:], " ")+"\n")
}

func cat(_ context.Context, p *Process) int {
	if len(p.Args) == 1 {
		_, err := io.Copy(p.Stdout, p.Stdin)
		return p.status(err)
	}
	for _, name := range p.operands() {
		data, err := p.Guest().files.read(p.user, p.Path(name))
		if err != nil {
			return p.status(err)
		}
		p.print(p.Stdout, string(data))
	}
	return 0
}

func sleep(ctx context.Context, p *Process) int {
	// Anything but a number, such as "infinity", sleeps until the command is killed.
	var elapsed <-chan time.Time
	seconds, err := strconv.ParseFloat(strings.Join(p.Args[1:], ""), 64)
	if err == nil && seconds < 1e9 {
		elapsed = time.After(time.Duration(seconds * float64(time.Second)))
	}
	select {
	case <-elapsed:
		return 0
	case <-ctx.Done():
		return 1
	}
}

func move(_ context.Context, p *Process) int {
	names := p.operands()
	if len(names) != 2 {
		return p.status(fmt.Errorf("needs two paths, and has %d", len(names)))
	}
	return p.status(p.Guest().files.move(p.user, p.Path(names[0]), p.Path(names[1]), true))
}
