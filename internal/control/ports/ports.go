// Package ports gives access to the servers that listen inside sandboxes. It runs in the server.
//
// There are two ways in. A caller with an API key can open a raw TCP connection to any port. A visitor, who has no API
// key, can send HTTP requests to the URL of an exposed port: package ingress proxies those, once Admit has let them in.
package ports

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"sync"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// Database is the part of the database that the service uses.
type Database interface {
	SandboxInAnyTeam(ctx context.Context, id string) (*sandbox.Sandbox, error)
}

// Service holds the use cases of ports. Call RegisterCalls before any other method.
type Service struct {
	DB           Database
	Sandboxes    *sandboxes.Service
	Guests       *guestconn.Service
	Log          *auditlog.Service
	ScopedTokens *scopedtoken.Service
	// SigningKey derives the ports' tokens, so that no token is stored.
	SigningKey []byte
	// BaseURL is the URL under which each port gets a subdomain, and so a browser origin, of its own.
	BaseURL url.URL
	// VisitRate is the sustained number of visits per second that a sandbox may get. It is limited because every visit
	// writes an audit event.
	VisitRate int

	limiters limiters
	// visits is the set of visits in progress on this replica. Its keys have the type *Visit.
	visits        sync.Map
	endVisitsCall cluster.Call[visitFilter, struct{}]
}

// Connect opens a TCP connection to any port of a sandbox, exposed or not. It needs the scope to run commands, since a
// command could reach that port too. The sandbox does not count as idle until ctx ends.
func (s *Service) Connect(ctx context.Context, target sandboxes.Target, number uint16) (net.Conn, error) {
	if err := validateNumber(number); err != nil {
		return nil, err
	}

	dial := func(dialCtx context.Context, guest *guestconn.Conn) (net.Conn, error) {
		release := s.Guests.KeepAlive(dialCtx, guest.Sandbox)
		context.AfterFunc(ctx, release)

		event := guest.Event(dialCtx, audit.PortRequest, fmt.Sprint("tcp://:", number), audit.Details{"port": int(number)})
		if err := s.Log.Record(dialCtx, event); err != nil {
			return nil, err
		}
		return guest.DialPort(dialCtx, number)
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Exec, dial)
}

// validateNumber refuses port 0 and the guest agent's own port.
func validateNumber(number uint16) error {
	if number <= guestnet.AgentPort {
		return errdefs.New(errdefs.Invalid, "port %d cannot be reached", number).
			WithHint("choose a port from %d to 65535", guestnet.AgentPort+1)
	}
	return nil
}
