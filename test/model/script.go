package model

import (
	"crypto/rand"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Prompt returns a prompt that makes the model run script with the harness's shell tool, and then say "Result: " and
// the tool's output. Letters, digits and -_.~ stay as they are, so a word of the script can be found in a Request's Body.
func Prompt(script string) string { return "Run [script:" + url.QueryEscape(script) + "]" }

var carried = regexp.MustCompile(`\[script:([\w.~%+-]+)\]`)

const (
	thought   = "I will run the script."
	smallTalk = "Scripted reply."
)

// shells are the shell tools of OpenCode, Claude Code, Gemini CLI and Codex.
var shells = []string{"bash", "Bash", "run_shell_command", codexShell}

// conversation is what matters of a request. A protocol tells it of the tools, then of each message in order.
type conversation struct {
	model     string
	streaming bool
	shell     string
	script    string
	// output is that of the tool call after script, or nil.
	output *string
	// format is the form that the reply must have, or nil.
	format *schema
	// confined says that Codex will run commands in a sandbox of its own, unless the model asks to leave it.
	confined bool
}

// main leaves out requests for JSON, since Codex offers its tools even when it wants a title.
func (c *conversation) main() bool { return c.shell != "" && c.format == nil }

func (c *conversation) offered(tool string) {
	if slices.Contains(shells, tool) {
		c.shell = tool
	}
}

func (c *conversation) userSaid(text string) {
	for _, match := range carried.FindAllStringSubmatch(text, -1) {
		if script, err := url.QueryUnescape(match[1]); err == nil {
			c.script = script
			c.output = nil
		}
	}
}

func (c *conversation) toolSaid(output string) { c.output = &output }

// reply is a call of tool if script is set, and else text.
type reply struct {
	// id is random, since a stored session outlives a Model.
	id, model    string
	tool, script string
	escalate     bool
	text         []string
}

func (c *conversation) reply() reply {
	r := reply{id: rand.Text(), model: c.model}
	switch {
	case c.format != nil:
		r.text = []string{encode(c.format.example())}
	case !c.main() || c.script == "":
		r.text = []string{smallTalk}
	case c.output == nil:
		r.tool = c.shell
		r.script = c.script
		r.escalate = c.confined
	default:
		r.text = []string{"Result", ": "}
		if *c.output != "" {
			r.text = append(r.text, *c.output)
		}
	}
	return r
}

func (r reply) calls() bool       { return r.script != "" }
func (r reply) wholeText() string { return strings.Join(r.text, "") }

func (r reply) arguments() object {
	const purpose = "Run the script"
	if r.tool != codexShell && r.tool != codeTool {
		return object{"command": r.script, "description": purpose}
	}
	// By default Codex returns after ten seconds and leaves the command running.
	arguments := object{"cmd": r.script, "yield_time_ms": 30000}
	if r.escalate {
		arguments["sandbox_permissions"], arguments["justification"] = "require_escalated", purpose
	}
	return arguments
}

// schema is a JSON Schema. Harnesses ask again, some after a pause, until a reply fits it.
type schema struct {
	// Type is a name, in capitals with Gemini, or a list of names.
	Type       any
	Enum       []any
	Properties map[string]schema
}

func (s schema) example() any {
	if len(s.Enum) > 0 {
		return s.Enum[0]
	}
	name, _ := s.Type.(string)
	switch strings.ToLower(name) {
	case "object":
		fields := object{}
		for field, property := range s.Properties {
			fields[field] = property.example()
		}
		return fields
	case "array":
		return []any{}
	case "boolean":
		return false
	case "integer", "number":
		return 1
	}
	return smallTalk
}

// content is a string, or a list of parts of which some have text.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	var parts []struct{ Text string }
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, (*string)(c))
	}
	for _, part := range parts {
		*c += content(part.Text)
	}
	return nil
}
