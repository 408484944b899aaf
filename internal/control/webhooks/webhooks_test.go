package webhooks_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

var keyEvents = []string{string(audit.KeyCreate)}

type delivery struct {
	header http.Header
	body   []byte
	event  audit.Event
}

// receiver is a webhook's endpoint, on a loopback port.
type receiver struct {
	url        string
	deliveries chan delivery
	// status is the receiver's answer to each delivery.
	status atomic.Int32
}

func newReceiver(t *testing.T) *receiver {
	t.Helper()
	r := &receiver{deliveries: make(chan delivery, 100)}
	r.status.Store(http.StatusNoContent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return // the sender was stopped
		}
		got := delivery{header: req.Header, body: body}
		assert.NoError(t, json.Unmarshal(body, &got.event))
		assert.Equal(t, "/hook/password", req.URL.Path, "redirects must not be followed")
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(r.status.Load()))
		r.deliveries <- got
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/hook/password"
	return r
}

// newPlane returns a plane that may send webhooks to loopback.
func newPlane(t *testing.T) *controltest.Plane {
	t.Helper()
	return controltest.New(t, controltest.WithConfig(func(config *control.Config) {
		config.Network.Upstream.Overrides = []upstream.Override{{Host: "127.0.0.1"}}
	}))
}

// awaitRecord waits until the team's only webhook meets a condition.
func awaitRecord(t *testing.T, plane *controltest.Plane, condition func(*database.Webhook) bool) {
	t.Helper()
	require.Eventually(t, func() bool {
		hooks, err := plane.Webhooks.List(t.Context(), plane.Caller)
		return err == nil && condition(hooks[0])
	}, time.Minute, 2*time.Millisecond)
}

func TestLaterEventsArriveSignedAndInOrder(t *testing.T) {
	t.Parallel()
	endpoint := newReceiver(t)
	plane := newPlane(t)
	_, secret, err := plane.Webhooks.Create(t.Context(), plane.Caller, endpoint.url, keyEvents)
	require.NoError(t, err)
	signingKey, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	require.NoError(t, err)

	first := plane.NewKey()
	require.NoError(t, plane.Auth.RevokeKey(t.Context(), plane.Caller, first.ID)) // not of the webhook's type
	second := plane.NewKey()
	for _, keyID := range []string{first.ID, second.ID} {
		got := <-endpoint.deliveries
		require.Equal(t, keyID, got.event.Target)

		mac := hmac.New(sha256.New, signingKey)
		fmt.Fprintf(mac, "%s.%s.%s", got.header.Get("Webhook-Id"), got.header.Get("Webhook-Timestamp"), got.body)
		require.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), got.header.Get("Webhook-Signature"))
	}

	created := plane.AuditEvents(audit.WebhookCreate)
	require.Len(t, created, 1)
	require.NotContains(t, fmt.Sprint(created[0]), "password")
}

func TestAFailedDeliveryIsRepeatedAfterARestart(t *testing.T) {
	t.Parallel()
	endpoint := newReceiver(t)
	endpoint.status.Store(http.StatusTemporaryRedirect)
	plane := newPlane(t)
	_, _, err := plane.Webhooks.Create(t.Context(), plane.Caller, endpoint.url, keyEvents)
	require.NoError(t, err)

	plane.NewKey()
	failed := <-endpoint.deliveries
	awaitRecord(t, plane, func(hook *database.Webhook) bool { return hook.LastError == "the endpoint answered 307" })

	endpoint.status.Store(http.StatusOK)
	plane.Restart()
	repeated := <-endpoint.deliveries
	require.Equal(t, failed.header.Get("Webhook-Id"), repeated.header.Get("Webhook-Id"))
	awaitRecord(t, plane, func(hook *database.Webhook) bool {
		return hook.Position == failed.event.Sequence && hook.Failures == 0 && hook.LastError == ""
	})
}

func TestDeleteStopsOnlyThatWebhook(t *testing.T) {
	t.Parallel()
	deleted := newReceiver(t)
	kept := newReceiver(t)
	plane := newPlane(t)
	ctx := t.Context()
	hook, _, err := plane.Webhooks.Create(ctx, plane.Caller, deleted.url, keyEvents)
	require.NoError(t, err)
	_, _, err = plane.Webhooks.Create(ctx, plane.Caller, kept.url, keyEvents)
	require.NoError(t, err)

	outsider := plane.NewTeamAdmin("other")
	controltest.RequireCode(t, errdefs.NotFound, plane.Webhooks.Delete(ctx, outsider, hook.ID))
	deleteHook := func(ctx context.Context) error { return plane.Webhooks.Delete(ctx, plane.Caller, hook.ID) }
	require.NoError(t, plane.Attempt("k", deleteHook))
	require.NoError(t, plane.Attempt("k", deleteHook))
	// A change in another team leaves this team's senders alone.
	_, _, err = plane.Webhooks.Create(ctx, outsider, deleted.url, keyEvents)
	require.NoError(t, err)

	key := plane.NewKey()
	require.Equal(t, key.ID, (<-kept.deliveries).event.Target)
	plane.Stop()
	require.Empty(t, deleted.deliveries)
}

func TestRefusedWebhooks(t *testing.T) {
	t.Parallel()
	endpoint := newReceiver(t)
	plane := newPlane(t)
	ctx := t.Context()
	create := func(ctx context.Context, url string, events []string) error {
		_, _, err := plane.Webhooks.Create(ctx, plane.Caller, url, events)
		return err
	}

	_, _, err := plane.Webhooks.Create(ctx, plane.NewKey(), endpoint.url, keyEvents)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	controltest.RequireCode(t, errdefs.Invalid, create(ctx, endpoint.url, nil))
	controltest.RequireCode(t, errdefs.Invalid, create(ctx, endpoint.url, []string{"no.such.type"}))
	controltest.RequireCode(t, errdefs.Invalid, create(ctx, strings.TrimPrefix(endpoint.url, "http://"), keyEvents))
	controltest.RequireCode(t, errdefs.Invalid, create(ctx, endpoint.url+strings.Repeat("x", 2048), keyEvents))

	valid := func(ctx context.Context) error { return create(ctx, endpoint.url, keyEvents) }
	require.NoError(t, plane.Attempt("k", valid))
	controltest.RequireCode(t, errdefs.IdempotencyConflict, plane.Attempt("k", valid))
	for range 19 {
		require.NoError(t, valid(ctx))
	}
	controltest.RequireCode(t, errdefs.LimitReached, valid(ctx))
}

func TestLoopbackIsRefusedByDefault(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	_, _, err := plane.Webhooks.Create(t.Context(), plane.Caller, newReceiver(t).url, keyEvents)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	require.ErrorContains(t, err, "is not public")
}
