package kube

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// trace is what is known of a pod, for a while after its end too. It is guarded by the launcher's lock.
type trace struct {
	// pod is as it was last watched, and gone when its deletion was, or else when the trace was begun for one that is not watched.
	pod  *core.Pod
	gone time.Time
	// heard is its last answer, or the first renewal that was tried: no lease was granted later.
	heard  time.Time
	leased bool
	// removed says that Remove has deleted the pod. The watch tells of that later.
	removed bool
	conns   map[net.Conn]bool
}

func (l *Launcher) with(id string, fn func(*trace)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.traces[id] == nil {
		l.traces[id] = &trace{gone: time.Now(), conns: map[net.Conn]bool{}}
	}
	fn(l.traces[id])
}

func (l *Launcher) observe(p *core.Pod, gone bool) {
	l.with(p.Name, func(t *trace) {
		// A call to a node that has died would else wait for a quarter of an hour.
		if gone || ready(t.pod) && !ready(p) && ended(p) == nil {
			for conn := range t.conns {
				go conn.Close()
			}
		}
		t.pod = p
		t.gone = (time.Time{})
		if gone {
			t.gone = time.Now()
		}
	})
}

func (l *Launcher) last(id string) (p *core.Pod, gone bool) {
	l.with(id, func(t *trace) {
		p = t.pod
		gone = t.pod != nil && !t.gone.IsZero()
	})
	return p, gone
}

// wasRemoved reports whether this launcher or another has removed a pod, which may still exist for a moment.
func (l *Launcher) wasRemoved(p *core.Pod) (yes bool) {
	l.with(p.Name, func(t *trace) { yes = t.removed })
	return yes || removed(p)
}

// find is last, but asks Kubernetes about a pod that the watch has yet to tell of.
func (l *Launcher) find(ctx context.Context, id string) (p *core.Pod, gone bool, err error) {
	if p, gone = l.last(id); p != nil && (gone || p.Status.PodIP != "") {
		return p, gone, nil
	}
	p, err = l.api.pod(ctx, id)
	return p, p == nil && err == nil, err
}

func (l *Launcher) forgetTraces(ctx context.Context) {
	for ticker := time.NewTicker(time.Minute); ctx.Err() == nil; <-ticker.C {
		l.mu.Lock()
		for id, t := range l.traces {
			if !t.gone.IsZero() && time.Since(t.gone) > 2*l.options.Lease+time.Minute {
				delete(l.traces, id)
			}
		}
		l.mu.Unlock()
	}
}

// thePod is whom a failed call is put down to.
const thePod = "the sandbox's pod"

func urlOf(id, route string) string { return "https://" + id + route }

func addressOf(p *core.Pod) string { return net.JoinHostPort(p.Status.PodIP, strconv.Itoa(pod.Port)) }

// Dial implements launch.Launcher.
func (l *Launcher) Dial(ctx context.Context, id string) (net.Conn, error) {
	return l.dial(ctx, id, pod.RunnerProtocol)
}

func (l *Launcher) dialPod(ctx context.Context, host string) (net.Conn, error) {
	id, _, _ := net.SplitHostPort(host)
	return l.dial(ctx, id)
}

func (l *Launcher) dial(ctx context.Context, id string, protocols ...string) (net.Conn, error) {
	p, gone, err := l.find(ctx, id)
	if err != nil || gone || p.Status.PodIP == "" || ended(p) != nil {
		return nil, cmp.Or[error](err, errdefs.New(errdefs.Unavailable, "its pod does not run"))
	}
	conn, err := l.identity.Dial(ctx, addressOf(p), id, protocols...)
	if err != nil {
		return nil, err
	}
	c := &traced{Conn: conn}
	c.forget = func() { l.with(id, func(t *trace) { delete(t.conns, c) }) }
	l.with(id, func(t *trace) { t.conns[c] = true })
	return c, nil
}

type traced struct {
	net.Conn

	forget func()
}

func (c *traced) Close() error {
	c.forget()
	return c.Conn.Close()
}

// CloseWrite passes on the end of a tunnel's data.
func (c *traced) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite() //nolint:errcheck // it is TLS
}
