package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// A tunnel is asked for as CONNECT SANDBOX.EPOCH:PORT. Control speaks to the
// guest agent through one, so the runner never parses a command or a file.

func parseTarget(target string) (*runnerpb.Owner, uint16, error) {
	host, portText, _ := strings.Cut(target, ":")
	id, epochText, _ := strings.Cut(host, ".")
	epoch, epochErr := strconv.ParseInt(epochText, 10, 64)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	return &runnerpb.Owner{Sandbox: id, Epoch: epoch}, uint16(port), errors.Join(epochErr, portErr)
}

func (r *Runner) dialGuest(ctx context.Context, target string) (net.Conn, error) {
	owner, port, err := parseTarget(target)
	if err != nil {
		return nil, err
	}
	m, err := r.ownedBy(owner)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	conn, err := m.gateway.Dial(ctx, port)
	if err != nil {
		return nil, errdefs.New(errdefs.Unavailable, "the sandbox did not answer: %v", err)
	}
	return conn, nil
}

func (r *Runner) tunnel(w http.ResponseWriter, req *http.Request) {
	guest, err := r.dialGuest(req.Context(), req.Host)
	if err != nil {
		rpc.WriteError(w, err)
		return
	}
	defer guest.Close()
	control, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer control.Close()
	if _, err := io.WriteString(control, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	relay.Both(control, guest)
}

// openTunnel turns a connection to a runner into one to a port of its guest.
func openTunnel(ctx context.Context, conn net.Conn, owner *runnerpb.Owner, port uint16) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	target := fmt.Sprintf("%s.%d:%d", owner.GetSandbox(), owner.GetEpoch(), port)
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target); err != nil {
		return err
	}
	// Nothing can be read ahead: the guest agent never speaks first.
	res, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // it is the tunnel
	if err != nil {
		return err
	}
	if res.StatusCode != http.StatusOK {
		return rpc.ReadError(res)
	}
	return nil
}
