package cluster

import (
	"context"
	"net/http"
	"sync"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// peerName names the other side in the error of a failed call.
const peerName = "another replica of the server"

// ErrReplicaGone is the error of a call to a replica that is not a member.
var ErrReplicaGone error = errdefs.New(errdefs.Unavailable, "the server replica that was handling this has stopped").
	WithHint("try again in a few seconds")

// peer is another replica.
type peer struct {
	id      string
	address string
	client  *http.Client
	// membership is canceled when either replica leaves the cluster, which aborts the calls to the peer.
	membership    context.Context //nolint:containedctx // It is the peer's lifetime, and not a request's.
	endMembership context.CancelFunc

	// queued wakes sendNotifications when the outbox has entries.
	queued chan struct{}
	mu     sync.Mutex
	outbox notifications
}

func newPeer(row *database.Replica, client *http.Client) *peer {
	membership, endMembership := context.WithCancel(context.Background())
	return &peer{
		id:            row.ID,
		address:       row.Address,
		client:        client,
		membership:    membership,
		endMembership: endMembership,
		queued:        make(chan struct{}, 1),
		outbox:        notifications{},
	}
}

func (p *peer) url(route string) string { return "https://" + p.address + route }

// whileMember returns a context that is also canceled when the peer's membership ends.
func (p *peer) whileMember(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.membership, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
