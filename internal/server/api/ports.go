package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/sys/relay"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const portsPath = "/v1/sandboxes/{sandbox}/ports"

type (
	openPortInput struct {
		InSandbox

		Body paddock.PortRequest
	}
	portInput struct {
		InSandbox

		Port int `path:"port" minimum:"1" maximum:"65535"`
	}
)

func (s *server) portRoutes() {
	handle(s, operation("POST "+portsPath, "open-port", "Give a port a URL, or show the one that it has"),
		func(ctx context.Context, in *openPortInput) (*reply[paddock.Port], error) {
			return answer(portInfo)(s.Ports.Expose(ctx, in.target(ctx), in.Body.Port, in.Body.Public))
		})
	handle(s, operation("GET "+portsPath, "list-ports", "List the ports that have URLs"),
		func(ctx context.Context, in *InSandbox) (*reply[paddock.Page[paddock.Port]], error) {
			return answer(wholeList(portInfo))(s.Ports.List(ctx, in.target(ctx)))
		})
	handle(s, operation("DELETE "+portsPath+"/{port}", "close-port", "Take a port's URL away, and cut off its visitors"),
		func(ctx context.Context, in *portInput) (*struct{}, error) {
			return nil, s.Ports.Close(ctx, in.target(ctx), uint16(in.Port))
		})
	connect := operation("GET "+portsPath+"/{port}/connect", "connect-port", "Open a TCP connection to any port")
	connect.Description = "Send `Connection: Upgrade` and `Upgrade: tcp`. After the reply, the connection is that to the port."
	connect.DefaultStatus = http.StatusSwitchingProtocols
	connect.Responses = map[string]*huma.Response{"101": {Description: "The connection"}}
	handleStream(s, connect, bytesType, s.connectPort)
}

// connectPort takes a header that no page can set, so a sandbox's bytes never reach a browser as this origin's.
func (s *server) connectPort(w http.ResponseWriter, r *http.Request, in *portInput) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "tcp") {
		return errdefs.New(errdefs.Invalid, "this route is an upgrade").WithHint("send `Connection: Upgrade` and `Upgrade: tcp`, or use the port's URL")
	}
	guest, err := s.Ports.Connect(r.Context(), in.target(r.Context()), uint16(in.Port))
	if err != nil {
		return err
	}
	defer guest.Close()
	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", "tcp")
	w.WriteHeader(http.StatusSwitchingProtocols)
	client, early, err := http.NewResponseController(w).Hijack()
	middleware.AbortOn(err)
	defer context.AfterFunc(r.Context(), func() {
		_ = client.Close()
		_ = guest.Close()
	})()
	sent, _ := early.Peek(early.Reader.Buffered())
	_, _ = guest.Write(sent) // the copy finds a failure too
	relay.Both(client, guest)
	return nil
}

func portInfo(p ports.ExposedPort) paddock.Port {
	return paddock.Port{Port: p.Number, URL: p.URL, Token: p.Token, Public: p.Public}
}
