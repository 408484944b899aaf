package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// SingleHostPrefix begins the address of a server whose sandboxes are its own processes, so that no other could serve them.
const SingleHostPrefix = "host:"

// peer is another replica.
type peer struct {
	id, address string
	// life ends when it is no longer a member, and so do the calls to it.
	life context.Context //nolint:containedctx // see above
	end  context.CancelFunc
	// untold, by topic, is guarded by the group's lock, and news says that there is some.
	untold map[string]map[string]bool
	news   chan struct{}
}

func (g *Group) others() []*peer {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.peers))
}

// peer is nil for one that is no member.
func (g *Group) peer(ctx context.Context, id string) (p *peer, err error) {
	known := func() *peer {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.peers[id]
	}
	if known() == nil {
		_, err = g.look(ctx)
	}
	return known(), err
}

// look learns who the members are.
func (g *Group) look(ctx context.Context) ([]*database.Replica, error) {
	select {
	case g.looking <- struct{}{}:
		defer func() { <-g.looking }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	rows, err := g.config.DB.Replicas(ctx)
	if err != nil || !g.Clustered() {
		return rows, err
	}
	g.mu.Lock()
	gone := maps.Clone(g.peers)
	for _, r := range rows {
		delete(gone, r.ID)
		if r.ID != g.ID && g.peers[r.ID] == nil && !strings.HasPrefix(r.Address, SingleHostPrefix) {
			p := &peer{id: r.ID, address: r.Address, untold: map[string]map[string]bool{}, news: make(chan struct{}, 1)}
			p.life, p.end = context.WithCancel(context.Background())
			g.peers[r.ID] = p
			go g.inform(p)
		}
	}
	for id, p := range gone {
		p.end()
		delete(g.peers, id)
	}
	g.mu.Unlock()
	if len(gone) > 0 {
		g.stir()
	}
	return rows, nil
}

// stir has everything looked at again, since news may have been lost and work left undone.
func (g *Group) stir() {
	g.mu.Lock()
	close(g.upset)
	g.upset = make(chan struct{})
	topics := maps.Clone(g.topics)
	g.mu.Unlock()
	for _, hear := range topics {
		hear(AllSubjects)
	}
}

// member is the goroutine that beats, and that judges the others.
type member struct {
	*Group
	id string
	// still has each other's count, and since when that has been seen to stand.
	still map[string]sighting
}

type sighting struct {
	beats int64
	since time.Time
}

func (m *member) pause(ctx context.Context) bool {
	select {
	case <-time.After(m.config.HeartbeatTimeout / 10):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// settleIn returns when no server is left that this one cannot share the database with.
func (m *member) settleIn(ctx context.Context) error {
	first := map[string]int64{}
	for {
		rows, err := m.beat(ctx)
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(r *database.Replica) bool {
			return r.ID == m.id || m.Clustered() && !strings.HasPrefix(r.Address, SingleHostPrefix)
		})
		for _, r := range rows {
			if beats, seen := first[r.ID]; seen && beats != r.Heartbeats {
				return fmt.Errorf("the server at %s is using this database, and only those that run with --kubernetes can share one; stop it first", r.Address)
			}
			first[r.ID] = r.Heartbeats
		}
		if len(rows) == 0 || !m.pause(ctx) {
			return ctx.Err()
		}
	}
}

func (m *member) live(ctx context.Context) {
	defer func() {
		for _, p := range m.others() {
			p.end()
		}
	}()
	for away := false; m.pause(ctx); {
		_, err := m.beat(ctx)
		switch {
		case errors.Is(err, database.ErrFenced):
			m.config.OnFenced()
			return
		case err != nil && !away && ctx.Err() == nil:
			slog.Error("the database does not answer", "error", err)
		case err == nil && away:
			slog.Info("the database answers again")
			m.stir()
		}
		away = err != nil
		if !away {
			m.repay(ctx)
		}
	}
}

// beat returns the members that are left.
func (m *member) beat(ctx context.Context) (left []*database.Replica, err error) {
	began := time.Now()
	db := m.config.DB
	var rows []*database.Replica
	var leader string
	if err = db.Heartbeat(ctx); err == nil {
		rows, err = m.look(ctx)
	}
	if err == nil {
		leader, err = m.findLeader(ctx)
	}
	// What has held up this one may have held up the others too.
	was := m.still
	m.still = map[string]sighting{}
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	if time.Since(m.beaten) > m.config.HeartbeatTimeout/2 {
		was = nil
	}
	m.beaten = began
	m.leader = leader
	m.mu.Unlock()

	for _, r := range rows {
		s, seen := was[r.ID]
		if !seen || s.beats != r.Heartbeats {
			s = sighting{r.Heartbeats, time.Now()}
		}
		// None else can have this one's address, so that row is an earlier life's.
		m.still[r.ID] = s
		if r.ID == m.id || r.Address != m.config.Address && time.Since(s.since) < m.config.HeartbeatTimeout {
			left = append(left, r)
		} else if deposeErr := db.Fence(ctx, *r); deposeErr == nil {
			slog.Warn("took over from a server that had gone silent", "replica", r.ID, "address", r.Address)
		} else if left = append(left, r); !errors.Is(deposeErr, database.ErrStale) {
			err = cmp.Or(err, deposeErr)
		}
	}
	return left, err
}
