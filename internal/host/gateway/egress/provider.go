package egress

import (
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/internal/host/gateway/provider"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// checkProviderTools refuses a call to a model that has its provider reach the web, unless the sandbox may.
// It may replace the request's body with one that fails half-way for the same reason.
func (x *exchange) checkProviderTools() *refusal {
	var screen bool
	for _, method := range x.req.Methods {
		known, err := provider.Check(method, x.path, x.isWebSocket())
		if err != nil && !x.state.Policy.DecideProviderTools().Allowed {
			return x.refuseReach(err)
		}
		screen = screen || known
	}
	if !screen || x.r.ContentLength == 0 || x.state.Policy.DecideProviderTools().Allowed {
		return nil
	}
	// The server's own request keeps its body, which the server looks at when the handler has returned.
	x.r = x.r.WithContext(x.r.Context())
	err := provider.Screen(x.r)
	x.screened = err == nil
	return x.refuseReach(err)
}

// closeScreened ends the check of a body that has not been read to its end.
func (x *exchange) closeScreened() {
	if x.screened {
		_ = x.r.Body.Close() // closing a pipe cannot fail
	}
}

// refuseReach returns nil for any error but a *provider.Reach.
func (x *exchange) refuseReach(err error) *refusal {
	reach, ok := errors.AsType[*provider.Reach](err)
	if !ok {
		return nil
	}
	r := &refusal{rule: "provider tools", why: reach.What, fix: "leave that out, and send images and documents inline"}
	if ceiling := x.state.Policy.DecideProviderTools().Ceiling; ceiling != nil {
		r.fix += ", since it is beyond the ceiling of " + ceiling.Owner
		return r
	}
	r.allow = netpolicy.ProviderTools
	if strings.HasPrefix(x.state.Sandbox, string(ids.Build)) {
		r.fix += fmt.Sprintf(", or build it again with --allow %s", r.allow)
	} else {
		r.fix += fmt.Sprintf(", or the sandbox's owner can allow it with: paddock net allow %s %s",
			x.state.Sandbox, r.allow)
	}
	return r
}
