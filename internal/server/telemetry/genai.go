package telemetry

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// operation names a span as the GenAI conventions do, and adds the details that have a value: pairs of an attribute and a detail.
func operation(name, subject string, d audit.Details, pairs ...string) (string, []attribute.KeyValue) {
	attributes := []attribute.KeyValue{attribute.String("gen_ai.operation.name", name)}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if text := d.Text(pairs[1]); text != "" {
			attributes = append(attributes, attribute.String(pairs[0], text))
		} else if _, given := d[pairs[1]]; given && strings.HasSuffix(pairs[1], "_tokens") {
			attributes = append(attributes, attribute.Int(pairs[0], int(d.Number(pairs[1]))))
		}
	}
	return strings.TrimSpace(name + " " + subject), attributes
}

func describeTurn(e *audit.Event) (string, []attribute.KeyValue) {
	d := e.Details
	// A command may hold anything, and telemetry holds no content.
	agent, _, _ := strings.Cut(d.Text("harness"), ":")
	name, attributes := operation("invoke_agent", agent, d, "gen_ai.request.model", "model", "paddock.turn.state", "state",
		"gen_ai.usage.input_tokens", "input_tokens", "gen_ai.usage.output_tokens", "output_tokens")
	if reason := d.Text("stop_reason"); reason != "" {
		attributes = append(attributes, attribute.StringSlice("gen_ai.response.finish_reasons", []string{reason}))
	}
	return name, append(attributes, attribute.String("gen_ai.agent.name", agent), attribute.String("paddock.turn", e.Target),
		attribute.String("gen_ai.provider.name", cmp.Or(map[string]string{"google": "gcp.gemini"}[d.Text("provider")], d.Text("provider"), agent)),
		attribute.String("gen_ai.conversation.id", e.Sandbox+"/"+d.Text("session")))
}

// describeTool goes by the kind of tool, since ACP gives no name but a title, which is often the command.
func describeTool(e *audit.Event) (string, []attribute.KeyValue) {
	return operation("execute_tool", e.Details.Text("kind"), e.Details, "gen_ai.tool.name", "kind", "gen_ai.tool.call.id", "call")
}

func describeModelCall(e *audit.Event) (string, []attribute.KeyValue) {
	d := e.Details
	return operation(d.Text("operation"), d.Text("model"), d, "gen_ai.provider.name", "provider", "gen_ai.response.model", "model",
		"gen_ai.usage.input_tokens", "input_tokens", "gen_ai.usage.cache_read.input_tokens", "cached_tokens", "gen_ai.usage.output_tokens", "output_tokens")
}

func isModelCall(e *audit.Event) bool {
	return e.Type == audit.NetResponse && e.Details.Text("operation") != ""
}
