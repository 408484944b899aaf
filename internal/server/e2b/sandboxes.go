package e2b

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// E2B has only these two states.
const (
	stateRunning = "running"
	statePaused  = "paused"
)

// sandboxSummary has the fields that every description of a sandbox shares.
type sandboxSummary struct {
	ID          string `json:"sandboxID"`
	Template    string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"` // unused, but the Python client requires it
	EnvdVersion string `json:"envdVersion"`
	CPUs        int    `json:"cpuCount"`
	MemoryMB    int64  `json:"memoryMB"`
}

// connection is what a client needs to reach a sandbox's guest.
type connection struct {
	sandboxSummary

	Domain      string `json:"domain"`
	AccessToken string `json:"envdAccessToken"`
	// TrafficToken is issued even if the sandbox's ports are public, because it is the only token that clients send to the
	// interpreter's /contexts routes.
	TrafficToken string `json:"trafficAccessToken"`
}

type listedSandbox struct {
	sandboxSummary

	State     string    `json:"state"`
	StartedAt time.Time `json:"startedAt"`
	// EndAt is when the sandbox will stop running, or when it was paused.
	EndAt     time.Time         `json:"endAt"`
	DiskMB    int64             `json:"diskSizeMB"`
	Metadata  map[string]string `json:"metadata"`
	Mounts    []volumeMount     `json:"volumeMounts"`
	Retention *int64            `json:"pausedRetentionSeconds"`
	// ExpiresAt is when a paused sandbox will be deleted.
	ExpiresAt *time.Time `json:"expiresAt"`
}

type sandboxDetail struct {
	listedSandbox

	Domain    string          `json:"domain"`
	Internet  bool            `json:"allowInternetAccess"`
	Network   networkSettings `json:"network"`
	Lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
}

func (s *server) addSandboxRoutes() {
	const filters = "?metadata&state&template&startedAfter&order&limit&nextToken"
	addRoute(s, "POST /sandboxes", http.StatusCreated, s.createSandbox(defaultTimeoutV1))
	addRoute(s, "POST /v2/sandboxes", http.StatusCreated, s.createSandbox(defaultTimeoutV2))
	addRoute(s, "GET /sandboxes/{sandbox}", http.StatusOK, s.getSandbox)
	addRoute(s, "GET /v2/sandboxes"+filters, http.StatusOK, s.listSandboxes)
	addRoute(s, "GET /sandboxes?metadata", http.StatusOK, s.listRunningSandboxes)
	addRoute(s, "PUT /sandboxes/{sandbox}/network", http.StatusNoContent, s.updateNetwork)
}

// requestedSandbox returns the sandbox that the request's path names.
func (s *server) requestedSandbox(c *call) (*sandbox.Sandbox, error) {
	return s.Sandboxes.Get(c.Context(), c.caller, c.sandboxRef())
}

// newConnection issues a sandbox's tokens, which act with the permissions of the caller's API key.
func (s *server) newConnection(c *call, box *sandbox.Sandbox) (*connection, error) {
	if err := s.ScopedTokens.RecordGrant(c.Context(), c.caller, box.ID); err != nil {
		return nil, err
	}
	return &connection{
		sandboxSummary: newSandboxSummary(box),
		Domain:         s.Ports.BaseURL.Host,
		AccessToken:    s.ScopedTokens.Token(scopedtoken.Guest, box.ID, c.caller.ID),
		TrafficToken:   s.ScopedTokens.Token(scopedtoken.Visits, box.ID, c.caller.ID),
	}, nil
}

func newSandboxSummary(box *sandbox.Sandbox) sandboxSummary {
	return sandboxSummary{
		ID:          box.ID,
		Template:    box.Template,
		Alias:       box.Template,
		ClientID:    "paddock",
		EnvdVersion: envdVersion,
		CPUs:        box.Resources.Cores(),
		MemoryMB:    box.Resources.Memory >> 20,
	}
}

// sandboxState reports a failed sandbox as paused, because connecting to it restores it.
func sandboxState(box *sandbox.Sandbox) string {
	if box.State.Live() {
		return stateRunning
	}
	return statePaused
}

func newListedSandbox(box *sandbox.Sandbox) listedSandbox {
	// Clients need an end time even for a sandbox that never expires.
	farFuture := box.CreatedAt.Add(math.MaxInt64)
	listed := listedSandbox{
		sandboxSummary: newSandboxSummary(box),
		State:          sandboxState(box),
		StartedAt:      box.CreatedAt,
		EndAt:          cmp.Or(box.ExpiresAt, farFuture),
		DiskMB:         box.Resources.Disk >> 20,
		Metadata:       orEmpty(box.Labels),
		Mounts: mapSlice(box.Mounts, func(m sandbox.Mount) volumeMount {
			return volumeMount{Name: cmp.Or(m.Name, m.Volume), Path: m.Path}
		}),
	}

	if box.Renewal != nil && box.Renewal.Retention > 0 {
		listed.Retention = new(int64(box.Renewal.Retention.Seconds()))
	}
	if box.BetweenTerms() {
		listed.EndAt = box.Renewal.EndedAt
		if !box.ExpiresAt.IsZero() {
			listed.ExpiresAt = &box.ExpiresAt
		}
	}
	return listed
}

func (s *server) getSandbox(c *call, _ *empty) (any, error) {
	box, err := s.requestedSandbox(c)
	if err != nil {
		return nil, err
	}

	detail := sandboxDetail{listedSandbox: newListedSandbox(box), Domain: s.Ports.BaseURL.Host}
	detail.Lifecycle.AutoResume = box.Renewal == nil || !box.Renewal.Manual
	detail.Lifecycle.OnTimeout = "pause"
	if box.OnExpire == sandbox.ExpireDelete {
		detail.Lifecycle.OnTimeout = "kill"
	}
	detail.Network, detail.Internet, err = s.describeNetwork(c, box)
	return detail, err
}

func (s *server) listSandboxes(c *call, _ *empty) (any, error) {
	list, err := s.sandboxListing(c, c.queryList("state"))
	if err != nil {
		return nil, err
	}
	boxes, err := list.page(c)
	return mapSlice(boxes, newListedSandbox), err
}

// listRunningSandboxes is the list in version 1 of the API, which has no pages.
func (s *server) listRunningSandboxes(c *call, _ *empty) (any, error) {
	list, err := s.sandboxListing(c, []string{stateRunning})
	if err != nil {
		return nil, err
	}
	boxes, err := list.all()
	return mapSlice(boxes, newListedSandbox), err
}

// sandboxListing lists the sandboxes that match a call's query and are in one of the states. No states means any state.
func (s *server) sandboxListing(c *call, states []string) (*listing[*sandbox.Sandbox], error) {
	filter, err := parseSandboxFilter(c)
	if err != nil {
		return nil, err
	}
	for _, state := range states {
		if state != stateRunning && state != statePaused {
			return nil, errInvalidFilter("state", "use running, paused or both")
		}
	}

	template := bareName(c.query("template"))
	return &listing[*sandbox.Sandbox]{
		fetch: func(page database.Page) ([]*sandbox.Sandbox, error) {
			return s.Sandboxes.List(c.Context(), c.caller, filter, page)
		},
		sortKey: func(box *sandbox.Sandbox) (time.Time, string) { return box.CreatedAt, box.ID },
		filter: func(box *sandbox.Sandbox) bool {
			if len(states) > 0 && !slices.Contains(states, sandboxState(box)) {
				return false
			}
			return template == "" || template == box.Template || template == bareName(box.Env[templateVariable])
		},
	}, nil
}

func parseSandboxFilter(c *call) (filter database.SandboxFilter, err error) {
	switch c.query("order") {
	case "", "desc":
		filter.NewestFirst = true
	case "asc":
	default:
		return filter, errInvalidFilter("order", "use asc or desc")
	}

	filter.Labels, err = parseMetadataFilter(c.query("metadata"))
	if err != nil {
		return filter, err
	}
	if text := c.query("startedAfter"); text != "" {
		filter.Since, err = time.Parse(time.RFC3339Nano, text)
		if err != nil {
			return filter, errInvalidFilter("startedAfter", "give a time in the RFC 3339 format")
		}
	}
	return filter, nil
}

// parseMetadataFilter parses a query string that is nested in the URL's query. Clients escape its keys and values one
// more time than a query string needs.
func parseMetadataFilter(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	if err != nil {
		return nil, errInvalidFilter("metadata", "give URL-encoded pairs, such as key=value&other=value")
	}
	labels := map[string]string{}
	for key := range pairs {
		labels[unescapeIfValid(key)] = unescapeIfValid(pairs.Get(key))
	}
	return labels, nil
}

func unescapeIfValid(text string) string {
	unescaped, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return unescaped
}

func errInvalidFilter(parameter, hint string) error {
	return errdefs.New(errdefs.Invalid, "the parameter %s is invalid", parameter).WithHint("%s", hint)
}
