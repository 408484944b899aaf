package webhooks

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	deliveryTimeout = 15 * time.Second
	// maxDrainedBytes is how much of a reply's body is read, so that the connection can be reused.
	maxDrainedBytes = 64 << 10
)

// deliver posts one event, without the event's recorded content. A redirect counts as a failure, since it could lead
// anywhere. The team sees the text of deliver's error.
func (s *Service) deliver(ctx context.Context, hook *database.Webhook, event *database.StoredEvent) error {
	secret, err := s.Ring.Decrypt(ctx, hook.Ciphertext, encryptionLabel(hook))
	if err != nil {
		return fmt.Errorf("decrypt the signing secret: %w", err)
	}

	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	// The host is resolved and checked for every delivery, because its address can change.
	route, err := s.route(ctx, hook.URL)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(event.Leaf))
	if err != nil {
		return fmt.Errorf("build the request: %w", err)
	}
	messageID := fmt.Sprintf("%s_%d", hook.Team, event.Sequence)
	req.Header = signedHeader(secret, messageID, event.Leaf)

	res, err := s.Dialer.RoundTrip(route, req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, maxDrainedBytes)
	if res.StatusCode < 200 || res.StatusCode > 299 {
		return fmt.Errorf("the endpoint answered %d", res.StatusCode)
	}
	return nil
}

// signedHeader returns the headers of a message. Every attempt at an event has the same ID, so that a receiver can drop
// repeats.
func signedHeader(secret []byte, messageID string, body []byte) http.Header {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "%s.%s.%s", messageID, timestamp, body)
	return http.Header{
		"Content-Type":      {"application/json"},
		"User-Agent":        {"Paddock"},
		"Webhook-Id":        {messageID},
		"Webhook-Timestamp": {timestamp},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
}

// route resolves a URL's host. It fails with an *upstream.NonPublicError if the server must not connect there.
func (s *Service) route(ctx context.Context, rawURL string) (upstream.Route, error) {
	host, port, err := upstream.ParseDestination(rawURL)
	if err != nil {
		return upstream.Route{}, err
	}
	parsed, _ := url.Parse(rawURL) // ParseDestination has parsed the same text
	return s.Dialer.Route(ctx, parsed.Scheme, host, port)
}
