package egress

import (
	"net/http"

	"github.com/paddock-run/paddock/internal/host/gateway/llmusage"
	"github.com/paddock-run/paddock/internal/model/audit"
)

// modelCall counts the tokens in the response to a request that looks like a call to a language model.
type modelCall struct {
	llmusage.Counter

	operation string
}

// newModelCall returns nil if the request's method and path are not those of a model API.
func (x *exchange) newModelCall() *modelCall {
	operation := llmusage.Operation(x.request.Method, x.rawPath)
	if operation == "" {
		return nil
	}
	return &modelCall{operation: operation}
}

// addTokenUsage adds the model's token counts to the details of a response's audit event.
func (f *forwarder) addTokenUsage(details audit.Details) {
	if f.model == nil || f.status >= http.StatusMultipleChoices {
		return
	}

	succeeded := f.complete && f.err == nil
	sent := f.sent.Load()
	count, found := f.model.Count(sent, succeeded)
	if !found {
		// If the guest hangs up before the response, the provider still charges the secret's account for the input.
		if succeeded || len(f.injections) == 0 || sent == 0 {
			return
		}
		count = llmusage.Count{Input: sent / llmusage.BytesPerToken, Estimated: true}
	}

	details["operation"] = f.model.operation
	details["model"] = count.Model
	details["provider"] = count.Provider
	details["input_tokens"] = count.Input
	details["cached_tokens"] = count.Cached
	details["output_tokens"] = count.Output
	if count.Estimated {
		details["estimated"] = true
	}
}
