package e2b

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func stepOf(kind string, args ...string) buildStep { return buildStep{Type: kind, Args: args} }

func translateSpec(spec buildSpec, base buildBase) (*paddock.BuildRequest, error) {
	req := &paddock.BuildRequest{Name: "app:latest"}
	return req, spec.fillRequest(req, base, "BUILD")
}

var preparedBase = buildBase{name: "base", user: "user"}

func TestStepsBecomeInstructions(t *testing.T) {
	upload := uploadID("app", "")
	addUser := "RUN " + scriptCommand(addUserScript, "app")

	for _, test := range []struct {
		step buildStep
		want []string
	}{
		{stepOf("RUN", "a <b\nc"), []string{`RUN ["/bin/bash","-l","-c","a <b\nc"]`}},
		{stepOf("RUN", "id", "root"), []string{"USER root", `RUN ["/bin/bash","-l","-c","id"]`, "USER user"}},
		{stepOf("USER", "app"), []string{"USER root", addUser, "USER user", "USER app"}},
		{stepOf("USER", "1000"), []string{"USER 1000"}},
		{stepOf("WORKDIR", `/a "b" \$c`), []string{`WORKDIR "/a \"b\" \\\$c"`}},
		{stepOf("ENV", "PATH", `/"x":$PATH`), []string{`ENV PATH="/\"x\":$PATH"`}},
		{stepOf("ENV", "A", "x\ny"), []string{"ARG PADDOCK_VALUE_0", `ENV A="$PADDOCK_VALUE_0"`}},
		{stepOf("COPY", "a"), []string{"COPY --from=" + upload + ` --chown=user ["\"a\"","\".\""]`}},
		{
			stepOf("COPY", "src/lib*.py", "/app", "root", "755"),
			[]string{"COPY --from=" + upload + ` --chown=root --chmod=755 ["\"src\"","\"/app/\""]`},
		},
		{
			buildStep{Type: "USER", Args: []string{"app"}, Force: true},
			[]string{"ARG PADDOCK_BUILD=BUILD", "USER root", addUser, "USER user", "USER app"},
		},
	} {
		req, err := translateSpec(buildSpec{Steps: []buildStep{test.step}}, preparedBase)
		require.NoError(t, err)
		require.Equal(t, test.want, strings.Split(req.Dockerfile, "\n")[linesPerStep:])
	}
}

func TestAnImageGetsToolsAndAUser(t *testing.T) {
	spec := buildSpec{Login: &registryLogin{Type: "gcp", ServiceAccount: "account"}}
	req, err := translateSpec(spec, buildBase{name: "registry.test/python:3"})
	require.NoError(t, err)

	require.Equal(t, []string{
		"FROM registry.test/python:3",
		"USER root",
		"RUN " + scriptCommand(installToolsScript),
		"RUN " + scriptCommand(addUserScript, "user"),
		"USER user",
		"WORKDIR /home/user",
	}, strings.Split(req.Dockerfile, "\n"))
	require.Equal(t, paddock.RegistryLogin{Username: "_json_key", Password: "account"}, req.Registries["registry.test"])
}

func TestNoArgumentCanAddAnInstruction(t *testing.T) {
	const injection = "a\nRUN true"
	for _, test := range []struct {
		step buildStep
		want string
	}{
		{stepOf("WORKDIR", injection), "line break"},
		{stepOf("COPY", "a", injection), "line break"},
		{stepOf("COPY", "a", "b", "root --link"), "not a user name"},
		{stepOf("COPY", "a", "b", "", "u+x"), "octal"},
		{stepOf("RUN", "true", injection), "not a user name"},
		{stepOf("USER", injection), "not a user name"},
		{stepOf("ENV", injection, "b"), "cannot name a variable"},
		{stepOf("ENV", "A"), "no value"},
		{stepOf("RUN"), "no arguments"},
		{stepOf("EXPOSE", "80"), "such a step"},
	} {
		_, err := translateSpec(buildSpec{Steps: []buildStep{stepOf("RUN", "true"), test.step}}, preparedBase)
		require.ErrorContains(t, err, "step 2, "+test.step.Type)
		require.ErrorContains(t, err, test.want)
	}

	_, err := translateSpec(buildSpec{}, buildBase{name: injection})
	require.ErrorContains(t, err, "neither a template nor an image")
}

func TestAFailedLineIsTracedToItsStep(t *testing.T) {
	spec := buildSpec{Steps: []buildStep{stepOf("USER", "app"), stepOf("WORKDIR", "/failing")}}
	req, err := translateSpec(spec, buildBase{name: "image"})
	require.NoError(t, err)
	lines := strings.Split(req.Dockerfile, "\n")

	steps := map[string]string{"WORKDIR /home/user": "base", "USER app": "1", `WORKDIR "/failing"`: "2"}
	for instruction, want := range steps {
		step, message := failedStep(fmt.Sprintf("line %d, cause", slices.Index(lines, instruction)+1))
		require.Equal(t, want, step)
		require.Equal(t, "cause", message)
	}
	step, _ := failedStep("the start command exited")
	require.Equal(t, "finalize", step)
}
