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
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type (
	// recipe is a build as E2B's clients describe it. It becomes a Dockerfile.
	recipe struct {
		Image    string `json:"fromImage"`
		Template string `json:"fromTemplate"`
		Registry *login `json:"fromImageRegistry"`
		Force    bool   `json:"force"`
		Steps    []step `json:"steps"`
		Start    string `json:"startCmd"`
		Ready    string `json:"readyCmd"`
	}
	login struct {
		Type     string `json:"type"`
		Username string `json:"username"`
		Password string `json:"password"`
		Account  string `json:"serviceAccountJson"`
		// These are refused by their type.
		AWSKey    string `json:"awsAccessKeyId"`
		AWSSecret string `json:"awsSecretAccessKey"`
		AWSRegion string `json:"awsRegion"`
	}
	step struct {
		Type  string   `json:"type"`
		Args  []string `json:"args"`
		Hash  string   `json:"filesHash"`
		Force bool     `json:"force"`
		// These tell the client itself how to upload.
		ForceUpload     bool `json:"forceUpload"`
		ResolveSymlinks bool `json:"resolveSymlinks"`
		Gzip            bool `json:"gzip"`
	}
	// origin is what a build starts from. It has no user if it needs what E2B adds to an image.
	origin struct{ name, user string }
)

const defaultUser = "user"

// stepLines is how many lines each step has, so that a failure's line tells its step.
const stepLines = 8

var (
	//go:embed scripts/equip.sh
	equipScript string
	//go:embed scripts/add-user.sh
	addUserScript string

	imagePattern = regexp.MustCompile(`^\w[\w.:/@-]*$`)
	userPattern  = regexp.MustCompile(`^\w[\w.-]*(:\w[\w.-]*)?$`)
	linePattern  = regexp.MustCompile(`^line (\d+), `)
)

// blame returns the step at which a build failed, in E2B's terms, and the failure without the line of a Dockerfile that its user never saw.
func blame(failure string) (step, message string) {
	match := linePattern.FindStringSubmatch(failure)
	if match == nil {
		return "finalize", failure
	}
	line, _ := strconv.Atoi(match[1])
	message = failure[len(match[0]):]
	if line <= stepLines {
		return "base", message
	}
	return strconv.Itoa((line - 1) / stepLines), message
}

// dockerfile is one that is being written.
type dockerfile struct {
	req   *paddock.BuildRequest
	lines []string
	user  string
}

func (d *dockerfile) add(words ...string) { d.lines = append(d.lines, strings.Join(words, " ")) }

// endStep fills up the step's lines.
func (d *dockerfile) endStep() {
	for len(d.lines)%stepLines != 0 {
		d.add()
	}
}

// describe fills in a draft. id is the build's.
func (r *recipe) describe(req *paddock.BuildRequest, from origin, id string) error {
	if !imagePattern.MatchString(from.name) {
		return errdefs.New(errdefs.Invalid, "%.200q is neither a template nor an image's name", from.name).WithHint("write it like python:3.13-slim")
	}
	req.NoCache = r.Force
	req.Start = r.Start
	req.Ready = r.Ready
	req.Contexts = map[string]string{}
	req.Args = map[string]string{}
	req.Allow = []string{everything}
	d := &dockerfile{req: req, user: cmp.Or(from.user, "root")}
	d.add("FROM", from.name)
	if from.user == "" {
		d.runAs("root", script(equipScript))
		d.addUser(defaultUser)
		d.add("WORKDIR", "/home/"+defaultUser)
	}
	forced := r.Force
	for i, s := range r.Steps {
		// Every later RUN has the argument among its variables, and so finds nothing in the cache.
		d.endStep()
		if s.Force && !forced {
			forced = true
			d.add("ARG", "PADDOCK_BUILD="+id)
		}
		if err := d.step(s); err != nil {
			f := errdefs.From(err)
			return errdefs.New(f.Code, "step %d, %.20s: %s", i+1, s.Type, f.Message).WithHint("%s", f.Hint)
		}
	}
	req.Dockerfile = strings.Join(d.lines, "\n")
	return r.Registry.describe(req, from.name)
}

func (l *login) describe(req *paddock.BuildRequest, image string) error {
	if l == nil {
		return nil
	}
	given := paddock.RegistryLogin{Username: l.Username, Password: l.Password}
	if l.Type == "gcp" {
		given = paddock.RegistryLogin{Username: "_json_key", Password: l.Account}
	} else if l.Type != "registry" {
		return unsupported(fmt.Sprintf("logins of the type %.20q", l.Type), "give the registry's user and password; for AWS, `aws ecr get-login-password` prints that of the user AWS")
	}
	req.Registries = map[string]paddock.RegistryLogin{oci.Registry(image): given}
	return nil
}

func (d *dockerfile) step(s step) error {
	arg := func(i int) string {
		if i < len(s.Args) {
			return s.Args[i]
		}
		return ""
	}
	user := map[string]string{"RUN": arg(1), "COPY": arg(2), "USER": arg(0)}[s.Type]
	switch {
	case arg(0) == "":
		return errdefs.New(errdefs.Invalid, "it has no arguments").WithHint("give them")
	case user != "" && !userPattern.MatchString(user):
		return errdefs.New(errdefs.Invalid, "%.80q is not a user's name", user).WithHint("write it like root or user:group")
	case s.Type == "RUN":
		d.runAs(cmp.Or(user, d.user), list("/bin/bash", "-l", "-c", arg(0)))
	case s.Type == "USER":
		d.addUser(user)
	case s.Type == "ENV":
		return d.env(s.Args)
	case strings.ContainsAny(strings.Join(s.Args, ""), "\r\n"):
		return errdefs.New(errdefs.Invalid, "a path has a line break").WithHint("choose another")
	case s.Type == "WORKDIR":
		d.add("WORKDIR", quote(arg(0), `\"$`))
	case s.Type == "COPY":
		return d.copy(s.Hash, arg(0), arg(1), cmp.Or(user, d.user), arg(3))
	default:
		return unsupported("such a step", "use COPY, RUN, ENV, WORKDIR or USER")
	}
	return nil
}

func (d *dockerfile) runAs(user, command string) {
	if user != d.user || len(d.lines) == 1 {
		d.add("USER", user)
	}
	d.add("RUN", command)
	if user != d.user {
		d.add("USER", d.user)
	}
}

// addUser switches to a user, whom it adds if the image has none of that name.
func (d *dockerfile) addUser(user string) {
	if _, err := strconv.Atoi(user); err != nil && user != "root" && user != d.user && !strings.Contains(user, ":") {
		d.runAs("root", script(addUserScript, user))
	}
	d.user = user
	d.add("USER", user)
}

// env leaves $NAME in a value to be filled in, as E2B does. One of several lines comes by way of an argument, as it is.
func (d *dockerfile) env(args []string) error {
	if len(args)%2 != 0 {
		return errdefs.New(errdefs.Invalid, "a variable has no value").WithHint("give names and values in turn")
	}
	var pairs, declared []string
	for i := 0; i < len(args); i += 2 {
		name := args[i]
		value := quote(args[i+1], `\"`)
		if !userPattern.MatchString(name) {
			return errdefs.New(errdefs.Invalid, "%.80q cannot name a variable", name).WithHint("use letters, digits and underscores")
		} else if strings.ContainsAny(value, "\r\n") {
			argument := fmt.Sprint("PADDOCK_VALUE_", len(d.req.Args))
			d.req.Args[argument] = args[i+1]
			declared = append(declared, argument)
			value = `"$` + argument + `"`
		}
		pairs = append(pairs, name+"="+value)
	}
	if len(declared) > 0 {
		d.add("ARG", strings.Join(declared, " "))
	}
	d.add("ENV", strings.Join(pairs, " "))
	return nil
}

// copy takes all that is below the plain start of a pattern, since the client has sent only what matches.
func (d *dockerfile) copy(hash, from, to, owner, mode string) error {
	if i := strings.IndexAny(from, "*?[{"); i >= 0 {
		from = path.Dir(from[:i] + "x")
		to = strings.TrimSuffix(to, "/") + "/"
	}
	files := uploadOf(d.req.Name, hash)
	d.req.Contexts[files] = files
	words := []string{"COPY", "--from=" + files, "--chown=" + owner}
	if _, err := strconv.ParseUint(mode, 8, 12); err == nil {
		words = append(words, "--chmod="+mode)
	} else if mode != "" {
		return errdefs.New(errdefs.Invalid, "the mode is %.20q", mode).WithHint("give it in octal")
	}
	d.add(append(words, list(quote(from, `\"$`), quote(cmp.Or(to, "."), `\"$`)))...)
	return nil
}

// quote makes one word of a Dockerfile, in which those characters mean nothing.
func quote(text, special string) string {
	for _, c := range special {
		text = strings.ReplaceAll(text, string(c), `\`+string(c))
	}
	return `"` + text + `"`
}

// list is the form of an instruction that no text can break out of.
func list(words ...string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(words) //nolint:errchkjson // strings
	return strings.TrimSpace(out.String())
}

func script(text string, args ...string) string {
	return list(append([]string{"/bin/sh", "-c", text, "sh"}, args...)...)
}
