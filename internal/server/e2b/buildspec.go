package e2b

import (
	"fmt"
	"regexp"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// buildSpec is a build as E2B's clients describe it.
type buildSpec struct {
	Image    string         `json:"fromImage"`
	Template string         `json:"fromTemplate"`
	Login    *registryLogin `json:"fromImageRegistry"`
	Force    bool           `json:"force"`
	Steps    []buildStep    `json:"steps"`
	Start    string         `json:"startCmd"`
	Ready    string         `json:"readyCmd"`
}

type registryLogin struct {
	Type           string `json:"type"`
	Username       string `json:"username"`
	Password       string `json:"password"`
	ServiceAccount string `json:"serviceAccountJson"`

	// The AWS fields are declared so that such a login is rejected for its type, with advice, and not for a field.
	AWSKey    string `json:"awsAccessKeyId"`
	AWSSecret string `json:"awsSecretAccessKey"`
	AWSRegion string `json:"awsRegion"`
}

type buildStep struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	// Force skips the cache from this step on.
	Force bool `json:"force"`

	// These fields control the client's own upload, and mean nothing to the server.
	ForceUpload     bool `json:"forceUpload"`
	ResolveSymlinks bool `json:"resolveSymlinks"`
	Gzip            bool `json:"gzip"`
}

// arg returns an argument, or "" if the step has fewer.
func (s buildStep) arg(i int) string {
	if i >= len(s.Args) {
		return ""
	}
	return s.Args[i]
}

// user returns the user that the step names, if any.
func (s buildStep) user() string {
	switch s.Type {
	case "USER":
		return s.arg(0)
	case "RUN":
		return s.arg(1)
	case "COPY":
		return s.arg(2)
	}
	return ""
}

// buildBase is the template or image that a build starts from.
type buildBase struct {
	name string
	// user is the base's default user. It is empty if the base still needs the tools and the user that E2B adds to images.
	user string
}

var imagePattern = regexp.MustCompile(`^\w[\w.:/@-]*$`)

// fillRequest completes the request of a draft build, translating the steps into a Dockerfile.
func (spec *buildSpec) fillRequest(req *paddock.BuildRequest, base buildBase, buildID string) error {
	if !imagePattern.MatchString(base.name) {
		return errdefs.New(errdefs.Invalid, "%.200q is neither a template nor an image name", base.name).
			WithHint("give a name such as python:3.13-slim")
	}

	file := newDockerfile(req.Name, base)
	cacheSkipped := spec.Force
	for i, step := range spec.Steps {
		file.beginStep()
		if step.Force && !cacheSkipped {
			file.invalidateCache(buildID)
			cacheSkipped = true
		}
		if err := file.addStep(step); err != nil {
			problem := errdefs.From(err)
			return errdefs.New(problem.Code, "step %d, %.20s: %s", i+1, step.Type, problem.Message).
				WithHint("%s", problem.Hint)
		}
	}

	req.Dockerfile = file.String()
	req.Contexts = file.contexts
	req.Args = file.args
	req.NoCache = spec.Force
	req.Start = spec.Start
	req.Ready = spec.Ready
	req.Allow = []string{anyHost}

	if spec.Login != nil {
		login, err := spec.Login.translate()
		if err != nil {
			return err
		}
		req.Registries = map[string]paddock.RegistryLogin{oci.Registry(base.name): login}
	}
	return nil
}

func (l *registryLogin) translate() (paddock.RegistryLogin, error) {
	switch l.Type {
	case "registry":
		return paddock.RegistryLogin{Username: l.Username, Password: l.Password}, nil
	case "gcp":
		return paddock.RegistryLogin{Username: "_json_key", Password: l.ServiceAccount}, nil
	}
	return paddock.RegistryLogin{}, errUnsupported(fmt.Sprintf("registry logins of the type %.20q", l.Type),
		"give a username and password; for AWS, log in as AWS with the password from `aws ecr get-login-password`")
}
