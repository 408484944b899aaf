package paddock

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
)

// Port is a port of a sandbox that has a URL.
type Port struct {
	Port   uint16 `json:"port"`
	URL    string `json:"url" doc:"With the token in it, so it works as it is"`
	Token  string `json:"token,omitempty" doc:"May be sent in the header Paddock-Token instead"`
	Public bool   `json:"public" doc:"Anyone who can reach the server may use it, with no token"`
}

// PortRequest gives a port a URL.
type PortRequest struct {
	Port   uint16 `json:"port" maximum:"65535"`
	Public *bool  `json:"public,omitempty" doc:"The default is false, or what it is already"`
}

// OpenPort returns a port's URL, and makes one if it has none.
func (s *Sandbox) OpenPort(ctx context.Context, req PortRequest) (*Port, error) {
	return fetch[Port](ctx, s.client, request{method: http.MethodPost, path: s.path + "/ports", json: req, idempotent: true})
}

// ListPorts returns the ports that have URLs.
func (s *Sandbox) ListPorts(ctx context.Context) ([]Port, error) {
	return list[Port](ctx, s.client, s.path+"/ports", params())
}

func (s *Sandbox) portPath(port uint16) string { return s.path + "/ports/" + strconv.Itoa(int(port)) }

// ClosePort takes a port's URL and token away, and cuts off its visitors.
func (s *Sandbox) ClosePort(ctx context.Context, port uint16) error {
	return s.client.call(ctx, request{method: http.MethodDelete, path: s.portPath(port)}, nil)
}

// Dial opens a TCP connection to any port in the sandbox, which need have no URL.
func (s *Sandbox) Dial(ctx context.Context, port uint16) (io.ReadWriteCloser, error) {
	res, err := s.client.open(ctx, request{
		method: http.MethodGet, path: s.portPath(port) + "/connect", header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}},
	})
	if err != nil {
		return nil, err
	}
	if conn, ok := res.(io.ReadWriteCloser); ok {
		return conn, nil
	}
	return nil, errors.Join(errors.New("a proxy before the server does not pass upgrades on; let it pass the header Upgrade"), res.Close())
}
