package controltest

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const quotedPattern = `'[^']*'|"(?:\\.|[^"\\])*"|\\.`

var (
	// A token is a comment, an operator, or a word with its quotes.
	shellToken = regexp.MustCompile(`#[^\n]*|&&|\|\||>&2|>>|[;\n<>|&()]|(?:` + quotedPattern + `|[^\s;<>|&()'"\\])+`)
	wordPart   = regexp.MustCompile(quotedPattern + `|[^'"\\]+`)
	assignment = regexp.MustCompile(`(?s)^(\w+)=(.*)$`)
	// doubleQuoteEscapes turns \$ into $$, which shell.variable expands to a dollar sign.
	doubleQuoteEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$$`)
)

// shell runs the small language that Program describes.
type shell struct {
	*Process

	// params are $0, $1 and so on.
	params     []string
	lastStatus int
	exited     bool
}

func runShell(ctx context.Context, p *Process) int {
	sh := &shell{Process: p, params: p.operands()}
	if len(sh.params) == 0 {
		lines := bufio.NewScanner(p.Stdin)
		for !sh.exited && lines.Scan() {
			sh.run(ctx, strings.TrimSuffix(lines.Text(), "\r"))
		}
		return sh.lastStatus
	}

	script := sh.params[0]
	if slices.Contains(p.Args, "-c") || slices.Contains(p.Args, "-lc") {
		sh.params = sh.params[1:]
		return sh.run(ctx, script)
	}
	text, err := p.Guest().files.read(p.user, p.Path(script))
	if err != nil {
		return p.status(err)
	}
	return sh.run(ctx, string(text))
}

// run runs a script and returns the status of its last command.
func (sh *shell) run(ctx context.Context, script string) int {
	var tokens []string
	separator := ";"
	for _, token := range append(shellToken.FindAllString(strings.ReplaceAll(script, "\\\n", ""), -1), ";") {
		switch token {
		case "|", "&", "(", ")":
			fmt.Fprintf(sh.Stderr, "sh: the fake shell does not support %q\n", token)
			return 2
		case ";", "\n", "&&", "||":
			if len(tokens) == 0 {
				continue
			}
			skipped := separator == "&&" && sh.lastStatus != 0 || separator == "||" && sh.lastStatus == 0
			if !skipped && !sh.exited && ctx.Err() == nil {
				sh.lastStatus = sh.runCommand(ctx, tokens)
			}
			tokens = nil
			separator = token
		default:
			if !strings.HasPrefix(token, "#") {
				tokens = append(tokens, token)
			}
		}
	}
	return sh.lastStatus
}

// runCommand runs one command with its redirections.
func (sh *shell) runCommand(ctx context.Context, tokens []string) int {
	child := *sh.Process
	child.Args = nil
	child.Env = maps.Clone(sh.Env)
	for i := 0; i < len(tokens); i++ {
		switch token := tokens[i]; {
		case token == ">&2":
			child.Stdout = sh.Stderr
		case slices.Contains([]string{"<", ">", ">>"}, token) && i+1 < len(tokens):
			i++
			if err := redirect(&child, token, sh.Path(sh.expand(tokens[i]))); err != nil {
				return sh.status(err)
			}
		default:
			child.Args = append(child.Args, sh.expand(token))
		}
	}
	if len(child.Args) == 0 {
		return 0
	}
	return sh.dispatch(ctx, &child)
}

// dispatch runs the commands that change the shell itself, and leaves the others to their programs.
func (sh *shell) dispatch(ctx context.Context, child *Process) int {
	name := child.Args[0]
	args := child.Args[1:]
	switch {
	case name == "exit":
		sh.exited = true
		if status, err := strconv.Atoi(strings.Join(args, "")); err == nil {
			return status
		}
		return sh.lastStatus
	case name == "cd":
		dir := sh.Path(strings.Join(args, ""))
		if _, err := sh.Guest().files.list(sh.user, dir); err != nil {
			return child.status(err)
		}
		sh.Dir = dir
		return 0
	case name == "export" || assignment.MatchString(name):
		for _, word := range child.Args {
			if match := assignment.FindStringSubmatch(word); match != nil {
				sh.Env[match[1]] = match[2]
			}
		}
		return 0
	case name == "exec" && len(args) > 0:
		sh.exited = true
		child.Args = args
	}
	return execute(ctx, child)
}

// expand removes a word's quotes and substitutes its variables.
func (sh *shell) expand(word string) string {
	return wordPart.ReplaceAllStringFunc(word, func(part string) string {
		switch part[0] {
		case '\'':
			return part[1 : len(part)-1]
		case '\\':
			return part[1:]
		case '"':
			part = doubleQuoteEscapes.Replace(part[1 : len(part)-1])
		}
		return os.Expand(part, sh.variable)
	})
}

func (sh *shell) variable(name string) string {
	if position, err := strconv.Atoi(name); err == nil && position < len(sh.params) {
		return sh.params[position]
	}
	switch name {
	case "?":
		return strconv.Itoa(sh.lastStatus)
	case "$":
		return "$"
	}
	return sh.Env[name]
}

func redirect(p *Process, operator, name string) error {
	files := p.Guest().files
	switch operator {
	case "<":
		data, err := files.read(p.user, name)
		p.Stdin = bytes.NewReader(data)
		return err
	case ">":
		p.Stdout = fileWriter{p, name}
		return files.write(p.user, name, nil, nil, nil)
	}
	p.Stdout = fileWriter{p, name}
	return p.appendFile(name, nil)
}

// fileWriter appends to a file in the guest.
type fileWriter struct {
	process *Process
	name    string
}

func (w fileWriter) Write(data []byte) (int, error) {
	if err := w.process.appendFile(w.name, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
