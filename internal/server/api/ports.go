package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/sys/relay"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const portsPath = sandboxPath + "/ports"

// PortRef names a port in the path.
type PortRef struct {
	SandboxRef

	Port int `path:"port" minimum:"1" maximum:"65535"`
}

func (s *server) addPortRoutes() {
	handle(s, s.openPort,
		newRoute("POST "+portsPath, "open-port", "Get a port's URL, creating the URL if there is none"))
	handle(s, s.listPorts,
		newRoute("GET "+portsPath, "list-ports", "List the ports that have URLs"))
	handle(s, s.closePort,
		newRoute("DELETE "+portsPath+"/{port}", "close-port", "Revoke a port's URL, and close the connections that use it"))
	handleRaw(s, s.connectPort, bytesType,
		newRoute("GET "+portsPath+"/{port}/connect", "connect-port", "Open a TCP connection to any port").
			withDescription("Send the headers `Connection: Upgrade` and `Upgrade: tcp`. After the response, the connection "+
				"carries the port's TCP stream.").
			withEmptyResponse(http.StatusSwitchingProtocols, "The connection now leads to the port"))
}

func (s *server) openPort(ctx context.Context, in *sandboxInput[paddock.PortRequest]) (*response[paddock.Port], error) {
	port, err := s.Ports.Expose(ctx, in.target(ctx), in.Body.Port, in.Body.Public)
	return respond(portInfo, port, err)
}

func (s *server) listPorts(ctx context.Context, in *SandboxRef) (*pageResponse[paddock.Port], error) {
	list, err := s.Ports.List(ctx, in.target(ctx))
	return respondList(portInfo, list, err)
}

func (s *server) closePort(ctx context.Context, in *PortRef) (*none, error) {
	return nil, s.Ports.Close(ctx, in.target(ctx), uint16(in.Port))
}

// connectPort relays a TCP connection. Web pages cannot set the Upgrade header, so a browser never receives a sandbox's
// bytes as if they came from the server's origin.
func (s *server) connectPort(w http.ResponseWriter, r *http.Request, in *PortRef) error {
	ctx := r.Context()
	if !strings.EqualFold(r.Header.Get("Upgrade"), "tcp") {
		return errdefs.New(errdefs.Invalid, "this route needs a connection upgrade").
			WithHint("send `Connection: Upgrade` and `Upgrade: tcp`, or use the port's URL")
	}
	guest, err := s.Ports.Connect(ctx, in.target(ctx), uint16(in.Port))
	if err != nil {
		return err
	}
	defer guest.Close()

	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", "tcp")
	w.WriteHeader(http.StatusSwitchingProtocols)
	client, buffered, err := http.NewResponseController(w).Hijack()
	middleware.AbortIfError(err)

	// The request's context ends if the API key is revoked or the server stops.
	stop := context.AfterFunc(ctx, func() {
		_ = client.Close()
		_ = guest.Close()
	})
	defer stop()

	// The client may have sent data along with its request. If this write fails, so does the relay.
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = guest.Write(early)
	relay.Both(client, guest)
	return nil
}

func portInfo(port ports.ExposedPort) paddock.Port {
	return paddock.Port{Port: port.Number, URL: port.URL, Token: port.Token, Public: port.Public}
}
