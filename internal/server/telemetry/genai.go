package telemetry

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// The spans in this file follow OpenTelemetry's semantic conventions for generative AI.

// genAISpan starts the description of a span. The conventions name a span after its operation and, if known, the agent,
// model or tool that is the operation's subject.
func genAISpan(operation, subject string) spanDescription {
	return spanDescription{
		name:       strings.TrimSpace(operation + " " + subject),
		kind:       trace.SpanKindInternal,
		attributes: attributeList{attribute.String("gen_ai.operation.name", operation)},
	}
}

// describeTurn describes one turn of a coding agent.
func describeTurn(e *audit.Event) spanDescription {
	details := e.Details
	// A custom harness is "acp:COMMAND". The command is cut off, because it may contain anything.
	agent, _, _ := strings.Cut(details.Text("harness"), ":")
	provider := cmp.Or(details.Text("provider"), agent)
	if details.Text("provider") == "google" {
		provider = "gcp.gemini" // the conventions' name for that provider
	}

	span := genAISpan("invoke_agent", agent)
	span.attributes.addText("gen_ai.request.model", details.Text("model"))
	span.attributes.addText("paddock.turn.state", details.Text("state"))
	span.attributes.addCount("gen_ai.usage.input_tokens", details, "input_tokens")
	span.attributes.addCount("gen_ai.usage.output_tokens", details, "output_tokens")
	if reason := details.Text("stop_reason"); reason != "" {
		span.attributes.add(attribute.StringSlice("gen_ai.response.finish_reasons", []string{reason}))
	}
	span.attributes.add(
		attribute.String("gen_ai.agent.name", agent),
		attribute.String("paddock.turn", e.Target),
		attribute.String("gen_ai.provider.name", provider),
		attribute.String("gen_ai.conversation.id", e.Sandbox+"/"+details.Text("session")),
	)
	return span
}

// describeAgentTool describes a call that a coding agent makes to a tool of its own. The tool's kind serves as its
// name, because ACP gives only a title, and a title is often the whole command.
func describeAgentTool(e *audit.Event) spanDescription {
	kind := e.Details.Text("kind")
	span := genAISpan("execute_tool", kind)
	span.attributes.addText("gen_ai.tool.name", kind)
	span.attributes.addText("gen_ai.tool.call.id", e.Details.Text("call"))
	return span
}

// describePaddockTool describes a command, a cell or a file transfer as a call to the tool of that name, since a
// language model is what usually asks for such work.
func describePaddockTool(tool string, attributes ...attribute.KeyValue) spanDescription {
	span := genAISpan("execute_tool", tool)
	span.attributes.add(attribute.String("gen_ai.tool.name", tool), attribute.String("gen_ai.tool.type", "extension"))
	span.attributes.add(attributes...)
	return span
}

// isModelCall reports whether an event is the end of a request that the gateway recognized as a call to a model.
func isModelCall(e *audit.Event) bool {
	return e.Type == audit.NetResponse && e.Details.Text("operation") != ""
}

func describeModelCall(e *audit.Event) spanDescription {
	details := e.Details
	span := genAISpan(details.Text("operation"), details.Text("model"))
	span.attributes.addText("gen_ai.provider.name", details.Text("provider"))
	span.attributes.addText("gen_ai.response.model", details.Text("model"))
	span.attributes.addCount("gen_ai.usage.input_tokens", details, "input_tokens")
	span.attributes.addCount("gen_ai.usage.cache_read.input_tokens", details, "cached_tokens")
	span.attributes.addCount("gen_ai.usage.output_tokens", details, "output_tokens")
	return span
}
