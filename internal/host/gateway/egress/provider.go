package egress

import (
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/host/gateway/provider"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// checkProviderTools refuses a model call that would make the provider access the web, unless the policy allows that.
// A long request body is still being inspected while it is forwarded, and can fail later for the same reason.
func (x *exchange) checkProviderTools() *refusal {
	isAllowed := func() bool { return x.state.Policy.DecideProviderTools().Allowed }

	inspectBody := false
	for _, method := range x.traffic.Methods {
		takesTools, err := provider.CheckEndpoint(method, x.rawPath, x.isWebSocket())
		if err != nil && !isAllowed() {
			return x.webAccessRefusal(err)
		}
		inspectBody = inspectBody || takesTools
	}
	if !inspectBody || x.request.ContentLength == 0 || isAllowed() {
		return nil
	}

	// Replace the body in a shallow copy, because net/http examines the original body after the handler returns.
	x.request = x.request.WithContext(x.request.Context())
	if err := provider.InspectBody(x.request); err != nil {
		return x.webAccessRefusal(err)
	}
	x.inspectingBody = true
	return nil
}

// stopInspectingBody stops the inspection of a body that has not been read to its end.
func (x *exchange) stopInspectingBody() {
	if x.inspectingBody {
		_ = x.request.Body.Close() // Closing a pipe cannot fail.
	}
}

// webAccessRefusal converts a *provider.WebAccessError to a refusal. It returns nil for any other error.
func (x *exchange) webAccessRefusal(err error) *refusal {
	webAccess, ok := errors.AsType[*provider.WebAccessError](err)
	if !ok {
		return nil
	}

	refused := &refusal{
		rule:   ruleProviderTools,
		reason: webAccess.Reason,
		hint:   "leave that out, and send images and documents inline",
	}
	if ceiling := x.state.Policy.DecideProviderTools().Ceiling; ceiling != nil {
		refused.hint += ", since it is beyond the ceiling of " + ceiling.Owner
		return refused
	}

	refused.wouldAllow = netpolicy.ProviderTools
	if x.state.isBuild() {
		refused.hint += ", or build it again with --allow " + refused.wouldAllow
	} else {
		refused.hint += fmt.Sprintf(", or the sandbox's owner can allow it with: paddock net allow %s %s",
			x.state.Sandbox, refused.wouldAllow)
	}
	return refused
}
