package e2b

import (
	"cmp"
	_ "embed" // for the scripts
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

const (
	// defaultUser is the user that E2B adds to every image.
	defaultUser = "user"
	rootUser    = "root"

	// linesPerStep is the length of the Dockerfile's preamble and of each step, which are padded with blank lines. It lets
	// failedStep compute a step from a line number. No step may need more lines.
	linesPerStep = 8
)

// The text of these scripts is part of the build cache's keys, so any edit makes every build from an image start
// afresh.
var (
	//go:embed scripts/install-tools.sh
	installToolsScript string
	//go:embed scripts/add-user.sh
	addUserScript string
)

var (
	// namePattern matches USER[:GROUP], and also serves for the names of variables. Neither is quoted in the Dockerfile.
	namePattern      = regexp.MustCompile(`^\w[\w.-]*(:\w[\w.-]*)?$`)
	errorLinePattern = regexp.MustCompile(`^line (\d+), `)
)

// dockerfile translates the steps of a build into a Dockerfile. No argument of a step can add an instruction to it.
type dockerfile struct {
	template string
	lines    []string
	// user is the current user between steps.
	user string

	// contexts and args are the named build contexts and the build arguments that the lines refer to.
	contexts map[string]string
	args     map[string]string
}

// newDockerfile writes the preamble of a template's Dockerfile.
func newDockerfile(template string, base buildBase) *dockerfile {
	d := &dockerfile{
		template: template,
		user:     cmp.Or(base.user, rootUser),
		contexts: map[string]string{},
		args:     map[string]string{},
	}
	d.add("FROM", base.name)
	if base.user == "" {
		d.add("USER", rootUser) // the image may have any default user
		d.add("RUN", scriptCommand(installToolsScript))
		d.switchUser(defaultUser)
		d.add("WORKDIR", "/home/"+defaultUser)
	}
	return d
}

func (d *dockerfile) String() string { return strings.Join(d.lines, "\n") }

func (d *dockerfile) add(words ...string) { d.lines = append(d.lines, strings.Join(words, " ")) }

// beginStep pads the previous step to linesPerStep.
func (d *dockerfile) beginStep() {
	for len(d.lines)%linesPerStep != 0 {
		d.lines = append(d.lines, "")
	}
}

// failedStep returns E2B's name for the step that a build's error is about. It also removes the line number from the
// error, since the user has never seen the Dockerfile.
func failedStep(buildErr string) (step, message string) {
	match := errorLinePattern.FindStringSubmatch(buildErr)
	if match == nil {
		return "finalize", buildErr
	}
	line, _ := strconv.Atoi(match[1]) // the pattern allows only digits
	message = strings.TrimPrefix(buildErr, match[0])
	if line <= linesPerStep {
		return "base", message
	}
	return strconv.Itoa((line - 1) / linesPerStep), message
}

// invalidateCache makes every later RUN miss the cache, by giving it a variable that is unique to the build.
func (d *dockerfile) invalidateCache(buildID string) { d.add("ARG", "PADDOCK_BUILD="+buildID) }

func (d *dockerfile) addStep(step buildStep) error {
	if step.arg(0) == "" {
		return errdefs.New(errdefs.Invalid, "the step has no arguments").WithHint("give at least one")
	}
	if step.user() != "" && !namePattern.MatchString(step.user()) {
		return errdefs.New(errdefs.Invalid, "%.80q is not a user name", step.user()).
			WithHint("give a name such as root or user:group")
	}
	user := cmp.Or(step.user(), d.user)

	switch step.Type {
	case "RUN":
		d.runAs(user, jsonArray("/bin/bash", "-l", "-c", step.arg(0)))
		return nil
	case "USER":
		d.switchUser(user)
		return nil
	case "ENV":
		return d.addEnv(step.Args)
	case "WORKDIR":
		return d.addWorkdir(step)
	case "COPY":
		return d.addCopy(step, user)
	}
	return errUnsupported("such a step", "use COPY, RUN, ENV, WORKDIR or USER")
}

// runAs runs one command as a user, and leaves the current user unchanged.
func (d *dockerfile) runAs(user, command string) {
	if user == d.user {
		d.add("RUN", command)
		return
	}
	d.add("USER", user)
	d.add("RUN", command)
	d.add("USER", d.user)
}

// switchUser changes the current user. As on E2B, a plain user name that the image does not have is added to it.
func (d *dockerfile) switchUser(user string) {
	_, err := strconv.Atoi(user)
	isPlainName := err != nil && !strings.Contains(user, ":")
	if isPlainName && user != rootUser && user != d.user {
		d.runAs(rootUser, scriptCommand(addUserScript, user))
	}
	d.user = user
	d.add("USER", user)
}

// addEnv sets variables from alternating names and values. As on E2B, $NAME in a value is expanded. A value with line
// breaks cannot be written in a Dockerfile, so it arrives in a build argument, and nothing in it is expanded.
func (d *dockerfile) addEnv(args []string) error {
	if len(args)%2 != 0 {
		return errdefs.New(errdefs.Invalid, "a variable has no value").WithHint("give a value after each name")
	}

	var assignments, buildArgs []string
	for i := 0; i < len(args); i += 2 {
		name, value := args[i], args[i+1]
		if !namePattern.MatchString(name) {
			return errdefs.New(errdefs.Invalid, "%.80q cannot name a variable", name).
				WithHint("use letters, digits and underscores")
		}
		if hasLineBreak(value) {
			buildArg := fmt.Sprint("PADDOCK_VALUE_", len(d.args))
			d.args[buildArg] = value
			buildArgs = append(buildArgs, buildArg)
			value = "$" + buildArg
		}
		assignments = append(assignments, name+"="+quoteExpanding(value))
	}

	if len(buildArgs) > 0 {
		d.add("ARG", strings.Join(buildArgs, " "))
	}
	d.add("ENV", strings.Join(assignments, " "))
	return nil
}

func (d *dockerfile) addWorkdir(step buildStep) error {
	if err := validatePaths(step); err != nil {
		return err
	}
	d.add("WORKDIR", quoteLiteral(step.arg(0)))
	return nil
}

// addCopy copies from the step's upload. The arguments are the source, the destination, the owner and the mode.
func (d *dockerfile) addCopy(step buildStep, owner string) error {
	if err := validatePaths(step); err != nil {
		return err
	}
	upload := uploadID(d.template, step.FilesHash)
	d.contexts[upload] = upload
	words := []string{"COPY", "--from=" + upload, "--chown=" + owner}

	if mode := step.arg(3); mode != "" {
		if _, err := strconv.ParseUint(mode, 8, 12); err != nil {
			return errdefs.New(errdefs.Invalid, "the mode %.20q is invalid", mode).WithHint("give it in octal, such as 644")
		}
		words = append(words, "--chmod="+mode)
	}

	// The client has uploaded only the files that match a glob, so the whole directory above the glob is copied.
	source, destination := step.arg(0), step.arg(1)
	if i := strings.IndexAny(source, "*?[{"); i >= 0 {
		source = path.Dir(source[:i+1])
		destination = strings.TrimSuffix(destination, "/") + "/"
	}
	words = append(words, jsonArray(quoteLiteral(source), quoteLiteral(cmp.Or(destination, "."))))
	d.add(words...)
	return nil
}

func validatePaths(step buildStep) error {
	if hasLineBreak(strings.Join(step.Args, "")) {
		return errdefs.New(errdefs.Invalid, "a path contains a line break").WithHint("choose another path")
	}
	return nil
}

func hasLineBreak(text string) bool { return strings.ContainsAny(text, "\r\n") }

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// quoteExpanding makes text one word of a Dockerfile, in which only $ keeps its special meaning.
func quoteExpanding(text string) string { return `"` + quoteEscaper.Replace(text) + `"` }

// quoteLiteral makes text one word of a Dockerfile, in which no character has a special meaning.
func quoteLiteral(text string) string { return strings.ReplaceAll(quoteExpanding(text), "$", `\$`) }

// jsonArray returns an instruction's arguments in the JSON form, which no text can break out of.
func jsonArray(words ...string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(words) //nolint:errchkjson // strings can always be encoded
	return strings.TrimSpace(out.String())
}

// scriptCommand returns the arguments of a RUN instruction that runs a shell script.
func scriptCommand(script string, args ...string) string {
	return jsonArray(append([]string{"/bin/sh", "-c", script, "sh"}, args...)...)
}
