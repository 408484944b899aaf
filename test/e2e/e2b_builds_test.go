package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

type object = map[string]any

func stepOf(kind string, args ...string) object { return object{"type": kind, "args": args} }

// build runs a template build, and returns the reason that it failed, or nil.
func (u e2bUser) build(name string, definition object) any {
	u.t.Helper()
	body, err := json.Marshal(definition)
	require.NoError(u.t, err)
	path := fmt.Sprintf("/templates/%s/builds/%s", name, u.ok("POST /v3/templates", `{"name": "`+name+`"}`)["buildID"])
	if res := u.call("POST /v2"+path, string(body)); res.StatusCode != http.StatusAccepted {
		return res.body
	}
	var status object
	await(u.t, "the build", func() bool {
		status = u.ok("GET "+path+"/status", "")
		return status["status"] != "building"
	})
	return status["reason"]
}

func TestE2BBuildsKeepTextAsText(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t, "PADDOCK_PRIVATE_RANGE=127.0.0.1/32")
	u := e2bUser{s.Client, t}
	const odd = `a "b" 'c' \d #e 語 <<EOF \`
	const lines = odd + "\nRUN exit 9\r\n$HOME"
	definition := object{"fromImage": pushToRegistry(t, harness.Shell(t)).String(), "steps": []object{
		stepOf("ENV", "ODD", odd, "LINES", lines, "PATH", "/more:$PATH"),
		stepOf("USER", "added"),
		stepOf("WORKDIR", "/"+odd+"$HOME"),
		stepOf("RUN", "cat > note <<'EOF'\n"+odd+"\nRUN exit 9\nEOF"),
	}}
	require.Contains(t, fmt.Sprint(u.build("odd", definition)), "login")
	definition["fromImageRegistry"] = object{"type": "registry", "username": "me", "password": "dummy"}
	require.Nil(t, u.build("odd", definition))

	box := createOn(t, s.Client, paddock.CreateRequest{Template: "odd"})
	require.Equal(t, odd+"|"+lines+"|/more:/bin|/"+odd+"$HOME|added|"+odd+"\nRUN exit 9",
		sh(t, box, `printf '%s|' "$ODD" "$LINES" "$PATH" "$PWD" $(id -un); cat note`))

	for want, step := range map[string]object{
		"step:2":          stepOf("RUN", "exit 7"),
		"line break":      stepOf("WORKDIR", "/a\nRUN true"),
		"not a user":      stepOf("USER", "a\nRUN true"),
		"name a variable": stepOf("ENV", "A=1 B", "2"),
		"such a step":     stepOf("EXPOSE", "80"),
	} {
		require.Contains(t,
			fmt.Sprint(u.build("bad", object{"fromTemplate": "odd", "steps": []object{stepOf("ENV", "A", "b"), step}})), want)
	}
	require.Contains(t, u.build("bad", object{"fromImage": "odd\nRUN true"}), "neither a template nor an image")
	require.Contains(t, u.build("bad", object{"fromImage": "odd", "fromImageRegistry": object{"type": "aws"}}),
		"get-login-password")
}
