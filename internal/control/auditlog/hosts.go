package auditlog

import (
	"cmp"
	"context"
	"slices"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// maxHosts bounds a summary, since a guest can try any number of names.
const maxHosts = 1000

// Hosts sums up the outbound traffic of a sandbox, or of a whole team, by destination, with the most recent first.
// The traffic to hosts beyond the first maxHosts is summed up under an empty name.
func (s *Service) Hosts(ctx context.Context, caller *apikey.Key, q Query) ([]paddock.HostTraffic, error) {
	q.Types = nil
	team, filter, err := s.resolveQuery(ctx, caller, q)
	if err != nil {
		return nil, err
	}
	filter.Types = []audit.Type{
		audit.NetRequest, audit.NetResponse, audit.NetConnect, audit.NetClose, audit.NetRefusal, audit.SecretUse,
	}

	byHost := map[string]*paddock.HostTraffic{}
	err = s.forEachEvent(ctx, team, filter, func(e *audit.Event) {
		name := e.Host()
		if byHost[name] == nil && len(byHost) >= maxHosts {
			name = ""
		}
		if byHost[name] == nil {
			byHost[name] = &paddock.HostTraffic{Host: name, Secrets: []string{}}
		}
		addTraffic(byHost[name], e)
	})
	if err != nil {
		return nil, err
	}

	hosts := make([]paddock.HostTraffic, 0, len(byHost))
	for _, host := range byHost {
		hosts = append(hosts, *host)
	}
	slices.SortFunc(hosts, func(a, b paddock.HostTraffic) int {
		return cmp.Or(b.LastAt.Compare(a.LastAt), cmp.Compare(a.Host, b.Host))
	})
	return hosts, nil
}

func addTraffic(host *paddock.HostTraffic, e *audit.Event) {
	if e.Time.After(host.LastAt) {
		host.LastAt = e.Time
	}

	switch e.Type { //nolint:exhaustive // Hosts selects only these types.
	case audit.NetRequest, audit.NetConnect:
		host.Allowed++
	case audit.NetResponse, audit.NetClose:
		host.Sent += paddock.Size(e.Details.Number("sent"))
		host.Received += paddock.Size(e.Details.Number("received"))
	case audit.SecretUse:
		if secret := e.Details.Text("secret"); !slices.Contains(host.Secrets, secret) {
			host.Secrets = append(host.Secrets, secret)
		}
	case audit.NetRefusal:
		// One event can stand for many refusals.
		host.Refused += max(int64(e.Details.Number("count")), 1)
		if host.Host != "" {
			host.Refusal = &paddock.Refusal{
				At:         e.Time,
				Target:     e.Target,
				Reason:     e.Details.Text("reason"),
				WouldAllow: e.Details.Text("would_allow"),
			}
		}
	}
}
