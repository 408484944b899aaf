package model

import (
	"crypto/rand"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Prompt returns a prompt that makes the model run script with the harness's shell tool, then say "Result: " and the
// tool's output. Letters, digits and -_.~ are not escaped, so a test can find a word of the script in a Request's Body.
func Prompt(script string) string { return "Run [script:" + url.QueryEscape(script) + "]" }

var scriptPattern = regexp.MustCompile(`\[script:([\w.~%+-]+)\]`)

const (
	thought   = "I will run the script."
	smallTalk = "Scripted reply."
)

// shells are the shell tools of OpenCode, Claude Code, Gemini CLI and Codex.
var shells = []string{"bash", "Bash", "run_shell_command", codexShell}

// conversation holds the parts of a request that decide the reply. A protocol reports the offered tools to it, and then
// each message in order.
type conversation struct {
	model     string
	streaming bool
	shell     string
	script    string
	// output is the result of the tool call that followed script, or nil if there has been none.
	output *string
	// format is the form that the reply must have, or nil.
	format *schema
	// confined is true if Codex will run commands in its own sandbox unless the model asks to leave it.
	confined bool
}

// main computes Request.Main. It excludes requests for JSON, because Codex offers its tools even when it only wants a
// title.
func (c *conversation) main() bool { return c.shell != "" && c.format == nil }

func (c *conversation) offered(tool string) {
	if slices.Contains(shells, tool) {
		c.shell = tool
	}
}

func (c *conversation) userSaid(text string) {
	for _, match := range scriptPattern.FindAllStringSubmatch(text, -1) {
		if script, err := url.QueryUnescape(match[1]); err == nil {
			c.script = script
			c.output = nil
		}
	}
}

func (c *conversation) toolSaid(output string) { c.output = &output }

// reply is a tool call if script is set, and text otherwise.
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
		arguments["sandbox_permissions"] = "require_escalated"
		arguments["justification"] = purpose
	}
	return arguments
}

// schema is a JSON Schema. Harnesses repeat a request, sometimes after a delay, until the reply fits the schema.
type schema struct {
	// Type is a type name or a list of names. Gemini writes the names in capitals.
	Type       any
	Enum       []any
	Properties map[string]schema
}

// example returns a value that fits the schema.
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

// content is text. In JSON it is a string, or a list of parts whose text is joined.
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
