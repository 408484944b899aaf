package kube

import (
	"context"
	"net"
	"strconv"

	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// podPeer names a pod in the errors of calls to it.
const podPeer = "the sandbox's pod"

// podURL returns the URL of a route of a pod. The URL's host is the runner's ID, which dialPod resolves.
func podURL(id, route string) string { return "https://" + id + route }

func podAddress(p *core.Pod) string { return net.JoinHostPort(p.Status.PodIP, strconv.Itoa(pod.Port)) }

// Dial implements launcher.Launcher. The pod's PID 1 relays the connection to the runner.
func (l *Launcher) Dial(ctx context.Context, id string) (net.Conn, error) {
	return l.dial(ctx, id, pod.RunnerProtocol)
}

// dialPod is the dialer of podClient.
func (l *Launcher) dialPod(ctx context.Context, hostPort string) (net.Conn, error) {
	id, _, _ := net.SplitHostPort(hostPort)
	return l.dial(ctx, id)
}

// dialNode is the dialer of nodeClient.
func (l *Launcher) dialNode(ctx context.Context, address string) (net.Conn, error) {
	return l.identity.Dial(ctx, address, mtls.Node)
}

// dial opens a TLS connection to a pod, which must prove that it belongs to the runner id.
func (l *Launcher) dial(ctx context.Context, id string, protocols ...string) (net.Conn, error) {
	p, deleted, err := l.findPod(ctx, id)
	if err != nil {
		return nil, err
	}
	if deleted || p.Status.PodIP == "" || termination(p) != nil {
		return nil, errdefs.New(errdefs.Unavailable, "the sandbox's pod is not running")
	}

	conn, err := l.identity.Dial(ctx, podAddress(p), id, protocols...)
	if err != nil {
		return nil, err
	}
	tracked := &trackedConn{Conn: conn, tracker: &l.tracker, id: id}
	l.tracker.addConn(id, tracked)
	return tracked, nil
}

// trackedConn is a TLS connection to a pod, which the tracker closes if the pod is lost.
type trackedConn struct {
	net.Conn

	tracker *tracker
	id      string
}

func (c *trackedConn) Close() error {
	c.tracker.removeConn(c.id, c)
	return c.Conn.Close()
}

// CloseWrite half-closes the connection, which passes the end of a tunnel's data on to the runner.
func (c *trackedConn) CloseWrite() error {
	//nolint:errcheck // a TLS connection has the method
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
