// Package ports lets callers and visitors reach the servers inside sandboxes.
package ports

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/time/rate"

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

// TokenParameter carries a port's token in its URL.
const TokenParameter = "paddock_token"

// Store is what the service needs of the database.
type Store interface {
	SandboxInAnyTeam(ctx context.Context, id string) (*sandbox.Sandbox, error)
}

// Service holds the use cases of ports.
type Service struct {
	DB           Store
	Sandboxes    *sandboxes.Service
	Guests       *guestconn.Service
	Log          *auditlog.Service
	ScopedTokens *scopedtoken.Service
	// SigningKey signs the tokens, so that the database holds none.
	SigningKey []byte
	// BaseURL is the URL whose subdomains are the ports, so that each is an origin of its own.
	BaseURL url.URL

	// VisitRate is how many visits a second a sandbox gets over the long run, since each is an audit event.
	VisitRate int

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
	// visits has those under way.
	visits sync.Map
	cutOff cluster.Call[cut, struct{}]
}

// Address is a port of a sandbox.
type Address struct {
	Sandbox string
	Port    uint16
}

func (a Address) String() string { return fmt.Sprint(a.Port, "-", a.Sandbox) }

var hostPattern = regexp.MustCompile(`^(\d{1,5})-(sb[a-z2-7]{18})($|[.:])`)

// ParseHost reports whether a Host header names a port, under whatever domain.
func ParseHost(host string) (Address, bool) {
	match := hostPattern.FindStringSubmatch(strings.ToLower(host))
	if match == nil {
		return Address{}, false
	}
	port, _ := strconv.ParseUint(match[1], 10, 16)
	return Address{Sandbox: match[2], Port: uint16(port)}, true
}

// ExposedPort is a port that has a URL.
type ExposedPort struct {
	sandbox.Port
	// URL has the token in it. Token is empty for a public port.
	URL, Token string
}

func (s *Service) token(a Address, port sandbox.Port) string {
	mac := hmac.New(sha256.New, s.SigningKey)
	fmt.Fprint(mac, a, port.Nonce)
	return fmt.Sprintf("%x", mac.Sum(nil)[:20])
}

func (s *Service) describe(box *sandbox.Sandbox, port sandbox.Port) ExposedPort {
	a := Address{box.ID, port.Number}
	u := s.BaseURL
	open := ExposedPort{Port: port}
	u.Host = a.String() + "." + u.Host
	u.Path = "/"
	if !port.Public {
		open.Token = s.token(a, port)
		u.RawQuery = TokenParameter + "=" + open.Token
	}
	open.URL = u.String()
	return open
}

func index(box *sandbox.Sandbox, number uint16) int {
	return slices.IndexFunc(box.Ports, func(p sandbox.Port) bool { return p.Number == number })
}

func check(number uint16) error {
	if number <= guestnet.AgentPort {
		return errdefs.New(errdefs.Invalid, "port %d cannot be reached", number).WithHint("choose from %d to 65535", guestnet.AgentPort+1)
	}
	return nil
}

// Expose gives a port a URL, or returns the one that it has. public is left as it is if nil.
func (s *Service) Expose(ctx context.Context, t sandboxes.Target, number uint16, public *bool) (ExposedPort, error) {
	if public != nil && *public {
		if err := t.Caller.Require(apikey.Manage); err != nil {
			return ExposedPort{}, err
		}
	}
	box, err := s.Sandboxes.Update(ctx, t, apikey.Exec, func(box *sandbox.Sandbox) (*audit.Event, error) {
		if index(box, number) < 0 {
			box.Ports = append(box.Ports, sandbox.Port{Number: number, Nonce: rand.Text()})
		}
		if len(box.Ports) > sandbox.MaxPorts {
			return nil, errdefs.New(errdefs.LimitReached, "the sandbox has %d ports open", sandbox.MaxPorts).WithHint("close one with `paddock port --close`")
		}
		port := &box.Ports[index(box, number)]
		if public != nil {
			port.Public = *public
		}
		return audit.New(ctx, box.Team, audit.PortOpen, fmt.Sprint(number), audit.Details{"public": port.Public}).WithSandbox(box.ID), check(number)
	})
	if err != nil {
		return ExposedPort{}, err
	}
	i := index(box, number)
	if i < 0 {
		return ExposedPort{}, errNotOpen(number) // a retry, after it was closed again
	}
	if !box.Ports[i].Public {
		s.endVisits(ctx, cut{Address{box.ID, number}, true})
	}
	return s.describe(box, box.Ports[i]), nil
}

func errNotOpen(number uint16) error {
	return errdefs.New(errdefs.NotFound, "port %d has no URL", number).WithHint("make one with `paddock port ID %d`", number)
}

// Close takes a port's URL and token away, and cuts off its visitors.
func (s *Service) Close(ctx context.Context, t sandboxes.Target, number uint16) error {
	box, err := s.Sandboxes.Update(ctx, t, apikey.Exec, func(box *sandbox.Sandbox) (*audit.Event, error) {
		i := index(box, number)
		if i < 0 {
			return nil, errNotOpen(number)
		}
		box.Ports = slices.Delete(box.Ports, i, i+1)
		return audit.New(ctx, box.Team, audit.PortClose, fmt.Sprint(number), nil).WithSandbox(box.ID), nil
	})
	if err == nil {
		s.endVisits(ctx, cut{Address: Address{box.ID, number}})
	}
	return err
}

// List describes the ports that have URLs. Their tokens give as much as a command could.
func (s *Service) List(ctx context.Context, t sandboxes.Target) ([]ExposedPort, error) {
	box, err := s.Sandboxes.Get(ctx, t.Caller, t.Ref)
	if err := cmp.Or(t.Caller.Require(apikey.Exec), err); err != nil {
		return nil, err
	}
	all := make([]ExposedPort, len(box.Ports))
	for i, port := range box.Ports {
		all[i] = s.describe(box, port)
	}
	return all, nil
}

// Connect opens a TCP connection to any port, for a caller who could as well run a command. It keeps the sandbox awake until ctx ends.
func (s *Service) Connect(ctx context.Context, t sandboxes.Target, number uint16) (net.Conn, error) {
	if err := check(number); err != nil {
		return nil, err
	}
	whole := ctx
	return guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (net.Conn, error) {
		context.AfterFunc(whole, s.Guests.KeepAlive(ctx, guest.Sandbox))
		if err := s.Log.Record(ctx, guest.Event(ctx, audit.PortRequest, fmt.Sprint("tcp://:", number), audit.Details{"port": int(number)})); err != nil {
			return nil, err
		}
		return guest.DialPort(ctx, number)
	})
}
