package ports

import (
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Visit is a request to a port's URL that has been let in.
type Visit struct {
	Address

	// Host, unless empty, is what the request is to have as that. TLS says that the port speaks it.
	Host string
	TLS  bool

	service *Service
	team    string
	public  bool
	cancel  context.CancelFunc
	// release lets the sandbox count as idle again.
	release func()
}

// Visitor describes a request to a port's URL.
type Visitor struct {
	Token string
	// Target is its method and path, and Query the rest, for the audit log.
	Target, Query string
}

// Admit lets a visitor in, on record. The context ends if the port is closed. The visit must be ended.
func (s *Service) Admit(ctx context.Context, a Address, visitor Visitor) (context.Context, *Visit, error) {
	// Known before the record is read, so that a close cannot slip in between.
	ctx, cancel := context.WithCancel(ctx)
	pending := &Visit{Address: a, public: true, cancel: cancel}
	s.visits.Store(pending, nil)
	defer s.visits.Delete(pending)
	box, port, err := s.find(ctx, a)
	if err == nil && !port.Public && !s.opens(ctx, box, a, port, visitor.Token) {
		err = errdefs.New(errdefs.Unauthenticated, "this port needs its token").WithHint("open the whole URL that `paddock port` prints")
	}
	if err == nil && !s.limiter(a.Sandbox).Allow() {
		err = errdefs.New(errdefs.LimitReached, "the sandbox has had too many visits").WithHint("try again in a moment")
	}
	if err == nil {
		e := audit.New(ctx, box.Team, audit.PortRequest, visitor.Target, audit.Details{"port": int(a.Port), "public": port.Public}).WithSandbox(box.ID)
		e.Outcome, e.Content = audit.Allowed, audit.Content{}.Add("query", []byte(visitor.Query))
		err = s.Log.Record(ctx, e)
	}
	if err != nil {
		cancel()
		s.noteRefusal(ctx, a, box, visitor, err)
		return nil, nil, err
	}
	v := &Visit{Address: a, service: s, team: box.Team, public: port.Public, cancel: cancel, release: s.Guests.KeepAlive(ctx, box)}
	if in := box.Ingress; in != nil {
		v.Host = strings.ReplaceAll(in.Host, sandbox.PortPlaceholder, fmt.Sprint(a.Port))
		v.TLS = slices.Contains(in.TLS, a.Port)
	}
	s.visits.Store(v, nil)
	return ctx, v, nil
}

// opens takes the port's own token, or with an ingress that of a key which could as well run a command.
func (s *Service) opens(ctx context.Context, box *sandbox.Sandbox, a Address, port sandbox.Port, token string) bool {
	if port.Nonce != "" && hmac.Equal([]byte(token), []byte(s.token(a, port))) {
		return true
	} else if box.Ingress == nil {
		return false
	}
	key, err := s.ScopedTokens.Check(ctx, scopedtoken.Visits, box.ID, token)
	return err == nil && key.Require(apikey.Exec) == nil
}

func (s *Service) limiter(sandbox string) *rate.Limiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limiters[sandbox] == nil {
		// One that has filled up again is as good as new.
		kept := map[string]*rate.Limiter{sandbox: rate.NewLimiter(rate.Limit(s.VisitRate), s.VisitRate*netpolicy.BurstSeconds)}
		for id, limiter := range s.limiters {
			if limiter.Tokens() < float64(limiter.Burst()) {
				kept[id] = limiter
			}
		}
		s.limiters = kept
	}
	return s.limiters[sandbox]
}

// noteRefusal records a visit that was not let in. box is nil if the sandbox could not be looked up.
func (s *Service) noteRefusal(ctx context.Context, a Address, box *sandbox.Sandbox, visitor Visitor, why error) {
	switch {
	case errdefs.Is(why, errdefs.Unavailable) && ids.Valid(a.Sandbox):
		details := audit.Details{"port": int(a.Port), "reason": "the database was unavailable"}
		e := audit.New(ctx, "", audit.PortRequest, visitor.Target, details)
		e.Outcome = audit.Failed
		s.Log.QueueUnverified(audit.Credential{Sandbox: a.Sandbox}, e)
	case errdefs.Is(why, errdefs.Unauthenticated):
		// One a second for each sandbox, since anyone at all can cause them.
		e := audit.New(ctx, box.Team, audit.PortRequest, visitor.Target, audit.Details{"reason": "no valid token"}).WithSandbox(box.ID)
		e.Outcome = audit.Denied
		e.DedupKey = fmt.Sprint(box.ID, ":visitor:", time.Now().Unix())
		s.Log.RecordOrQueue(ctx, e)
	}
}

// find gives one error for all that a visitor has no right to tell apart.
func (s *Service) find(ctx context.Context, a Address) (*sandbox.Sandbox, sandbox.Port, error) {
	box, err := s.DB.SandboxInAnyTeam(ctx, a.Sandbox)
	if err == nil && box.Ingress != nil && index(box, a.Port) < 0 && check(a.Port) == nil {
		return box, sandbox.Port{Number: a.Port, Public: box.Ingress.Public}, nil
	}
	if errors.Is(err, database.ErrNotFound) || err == nil && (box.Deleted() || index(box, a.Port) < 0) {
		err = errNotOpen(a.Port)
	}
	if err != nil {
		return nil, sandbox.Port{}, err
	}
	return box, box.Ports[index(box, a.Port)], nil
}

// cut is the visits to a port, or only those that came with no token.
type cut struct {
	Address    Address
	PublicOnly bool
}

// RegisterCalls must be called before any visit.
func (s *Service) RegisterCalls(group *cluster.Group) {
	s.cutOff = cluster.HandleAction(group, "end-visits", func(_ context.Context, c cut) error {
		for key := range s.visits.Range {
			if v, ok := key.(*Visit); ok && v.Address == c.Address && (v.public || !c.PublicOnly) {
				v.cancel()
			}
		}
		return nil
	})
}

func (s *Service) endVisits(ctx context.Context, c cut) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	if s.cutOff.OnAll(ctx, c) != nil {
		slog.Warn("cannot cut off a port's visitors in every replica", "port", c.Address)
	}
}

// IsRunning reports whether a sandbox of any team is running. Knowing its ID is all that this takes.
func (s *Service) IsRunning(ctx context.Context, id string) (bool, error) {
	box, err := s.DB.SandboxInAnyTeam(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	return err == nil && box.ID == id && !box.Deleted() && box.State == sandbox.Running, err
}

// Dial connects to the visit's port.
func (v *Visit) Dial(ctx context.Context) (net.Conn, error) {
	t := sandboxes.Target{Caller: &apikey.Key{Team: v.team, Scopes: []apikey.Scope{apikey.Exec}}, Ref: v.Sandbox}
	return guestconn.Call(ctx, v.service.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (net.Conn, error) {
		return guest.DialPort(ctx, v.Port)
	})
}

// End frees the visit.
func (v *Visit) End() {
	v.service.visits.Delete(v)
	v.release()
	v.cancel()
}
