package ports

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// TokenParameter is the query parameter that carries a port's token in its URL.
const TokenParameter = "paddock_token"

// tokenSize is how many bytes of the HMAC make a port's token.
const tokenSize = 20

// ExposedPort is a port that has a URL.
type ExposedPort struct {
	sandbox.Port

	// URL includes the token.
	URL string
	// Token is empty for a public port.
	Token string
}

// Expose gives a port a URL, or returns the URL that the port already has. A public port needs no token. If public is
// nil, a new port is private and an exposed port stays as it is.
func (s *Service) Expose(
	ctx context.Context, target sandboxes.Target, number uint16, public *bool,
) (ExposedPort, error) {
	if public != nil && *public {
		if err := target.Caller.Require(apikey.Manage); err != nil {
			return ExposedPort{}, err
		}
	}

	box, err := s.Sandboxes.Update(ctx, target, apikey.Exec, func(box *sandbox.Sandbox) (*audit.Event, error) {
		port, err := ensurePort(box, number)
		if err != nil {
			return nil, err
		}
		if public != nil {
			port.Public = *public
		}
		details := audit.Details{"public": port.Public}
		return audit.New(ctx, box.Team, audit.PortOpen, fmt.Sprint(number), details).WithSandbox(box.ID), nil
	})
	if err != nil {
		return ExposedPort{}, err
	}

	i := portIndex(box, number)
	if i < 0 {
		// This request is a retry, and the port has been closed since the first attempt.
		return ExposedPort{}, errNotExposed(number)
	}
	port := box.Ports[i]
	if !port.Public {
		// The port may have been public until now.
		s.endVisits(ctx, visitFilter{Address: Address{Sandbox: box.ID, Port: number}, PublicOnly: true})
	}
	return s.describe(box.ID, port), nil
}

// ensurePort returns a port's entry in a sandbox's record, after adding a private entry if there is none.
func ensurePort(box *sandbox.Sandbox, number uint16) (*sandbox.Port, error) {
	if portIndex(box, number) < 0 {
		box.Ports = append(box.Ports, sandbox.Port{Number: number, Nonce: rand.Text()})
	}
	if len(box.Ports) > sandbox.MaxPorts {
		return nil, errdefs.New(errdefs.LimitReached,
			"the sandbox already has %d ports open, which is its limit", sandbox.MaxPorts).
			WithHint("close a port with `paddock port --close`")
	}
	if err := validateNumber(number); err != nil {
		return nil, err
	}
	return &box.Ports[portIndex(box, number)], nil
}

// Close removes a port's URL, invalidates its token and cuts off its visitors.
func (s *Service) Close(ctx context.Context, target sandboxes.Target, number uint16) error {
	box, err := s.Sandboxes.Update(ctx, target, apikey.Exec, func(box *sandbox.Sandbox) (*audit.Event, error) {
		i := portIndex(box, number)
		if i < 0 {
			return nil, errNotExposed(number)
		}
		box.Ports = slices.Delete(box.Ports, i, i+1)
		return audit.New(ctx, box.Team, audit.PortClose, fmt.Sprint(number), nil).WithSandbox(box.ID), nil
	})
	if err != nil {
		return err
	}
	s.endVisits(ctx, visitFilter{Address: Address{Sandbox: box.ID, Port: number}})
	return nil
}

// List returns a sandbox's exposed ports. It needs the scope to run commands, because a port's token can give as much
// access as a command would.
func (s *Service) List(ctx context.Context, target sandboxes.Target) ([]ExposedPort, error) {
	if err := target.Caller.Require(apikey.Exec); err != nil {
		return nil, err
	}
	box, err := s.Sandboxes.Get(ctx, target.Caller, target.Ref)
	if err != nil {
		return nil, err
	}

	exposed := make([]ExposedPort, len(box.Ports))
	for i, port := range box.Ports {
		exposed[i] = s.describe(box.ID, port)
	}
	return exposed, nil
}

func (s *Service) describe(sandboxID string, port sandbox.Port) ExposedPort {
	address := Address{Sandbox: sandboxID, Port: port.Number}
	link := s.BaseURL
	link.Host = address.String() + "." + link.Host
	link.Path = "/"

	var token string
	if !port.Public {
		token = s.token(address, port.Nonce)
		link.RawQuery = TokenParameter + "=" + token
	}
	return ExposedPort{Port: port, URL: link.String(), Token: token}
}

// token derives a port's token. Users keep their URLs, so the derivation must never change.
func (s *Service) token(address Address, nonce string) string {
	mac := hmac.New(sha256.New, s.SigningKey)
	fmt.Fprint(mac, address.String()+nonce)
	return hex.EncodeToString(mac.Sum(nil)[:tokenSize])
}

// portIndex returns the index of a port in box.Ports, or -1 if the port is not exposed.
func portIndex(box *sandbox.Sandbox, number uint16) int {
	return slices.IndexFunc(box.Ports, func(port sandbox.Port) bool { return port.Number == number })
}

func errNotExposed(number uint16) error {
	return errdefs.New(errdefs.NotFound, "port %d has no URL", number).
		WithHint("create a URL with `paddock port ID %d`", number)
}
