package egress

import (
	"net/http"

	"github.com/paddock-run/paddock/internal/host/gateway/llmusage"
	"github.com/paddock-run/paddock/internal/model/audit"
)

// modelCall counts the tokens of a request that has the form of a call to a model.
type modelCall struct {
	llmusage.Counter

	operation string
}

func (x *exchange) modelCall() *modelCall {
	if operation := llmusage.Operation(x.r.Method, x.path); operation != "" {
		return &modelCall{operation: operation}
	}
	return nil
}

// countTokens adds what a model has read and written to the details of a reply.
func (f *forwarder) countTokens(details audit.Details, whole bool) {
	if f.model == nil || f.status >= http.StatusMultipleChoices {
		return
	}
	count, isModel := f.model.Count(f.sent.Load(), whole)
	// A guest that hangs up before the reply has still spent the key.
	if !isModel && !whole && len(f.uses) > 0 && f.sent.Load() > 0 {
		count = llmusage.Count{Input: f.sent.Load() / 4, Estimated: true}
		isModel = true
	}
	if !isModel {
		return
	}
	details["operation"], details["model"], details["provider"] = f.model.operation, count.Model, count.Provider
	details["input_tokens"], details["cached_tokens"], details["output_tokens"] = count.Input, count.Cached, count.Output
	if count.Estimated {
		details["estimated"] = true
	}
}
