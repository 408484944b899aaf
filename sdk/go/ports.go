package paddock

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
)

// Port is a sandbox's port that has been given a URL.
type Port struct {
	Port   uint16 `json:"port"`
	URL    string `json:"url" doc:"The port's URL. It includes the token, so it needs no other credential."`
	Token  string `json:"token,omitempty" doc:"The access token, which can also be sent in the Paddock-Token header"`
	Public bool   `json:"public" doc:"Whether anyone who can reach the server may use the port without a token"`
}

// PortRequest asks for a URL for a port.
type PortRequest struct {
	Port   uint16 `json:"port" maximum:"65535"`
	Public *bool  `json:"public,omitempty" doc:"Whether the port can be used without a token. By default a new port is private, and an open port keeps its setting."`
}

// OpenPort returns a port's URL, creating the URL if the port has none.
func (s *Sandbox) OpenPort(ctx context.Context, req PortRequest) (*Port, error) {
	return fetch[Port](ctx, s.client, post(s.path+"/ports", req).withoutKey())
}

// ListPorts returns the ports that have URLs.
func (s *Sandbox) ListPorts(ctx context.Context) ([]Port, error) {
	return list[Port](ctx, s.client, s.path+"/ports", params())
}

func (s *Sandbox) portPath(port uint16) string { return s.path + "/ports/" + strconv.Itoa(int(port)) }

// ClosePort revokes a port's URL and token, and closes the connections that use them.
func (s *Sandbox) ClosePort(ctx context.Context, port uint16) error {
	return s.client.call(ctx, remove(s.portPath(port)), nil)
}

// Dial opens a TCP connection to a port in the sandbox. The port does not need a URL.
func (s *Sandbox) Dial(ctx context.Context, port uint16) (io.ReadWriteCloser, error) {
	upgrade := get(s.portPath(port) + "/connect")
	upgrade.header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}}
	body, err := s.client.open(ctx, upgrade)
	if err != nil {
		return nil, err
	}

	// net/http makes a response body writable only if the upgrade succeeded.
	conn, ok := body.(io.ReadWriteCloser)
	if !ok {
		_ = body.Close()
		return nil, errors.New("a proxy in front of the server blocked the connection; " +
			"configure the proxy to forward the Upgrade header")
	}
	return conn, nil
}
