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

type (
	summary struct {
		ID       string `json:"sandboxID"`
		Template string `json:"templateID"`
		Alias    string `json:"alias"`
		// Client is of no use, but required.
		Client      string `json:"clientID"`
		EnvdVersion string `json:"envdVersion"`
		CPUs        int    `json:"cpuCount"`
		MemoryMB    int64  `json:"memoryMB"`
	}
	tokens struct {
		Domain string `json:"domain"`
		Access string `json:"envdAccessToken"`
		// Visits is given even where ports are public, since it is all that a client sends with some calls about contexts.
		Visits string `json:"trafficAccessToken"`
	}
	connection struct {
		summary
		tokens
	}
	listed struct {
		summary
		State     string            `json:"state"`
		StartedAt time.Time         `json:"startedAt"`
		EndAt     time.Time         `json:"endAt"`
		DiskMB    int64             `json:"diskSizeMB"`
		Metadata  map[string]string `json:"metadata"`
		Mounts    []mount           `json:"volumeMounts"`
		Retention *int64            `json:"pausedRetentionSeconds"`
		ExpiresAt *time.Time        `json:"expiresAt"`
	}
	detail struct {
		listed
		Domain    string          `json:"domain"`
		Internet  bool            `json:"allowInternetAccess"`
		Network   networkSettings `json:"network"`
		Lifecycle struct {
			OnTimeout  string `json:"onTimeout"`
			AutoResume bool   `json:"autoResume"`
		} `json:"lifecycle"`
	}
)

func (s *server) sandboxRoutes() {
	route(s, "POST /sandboxes", http.StatusCreated, s.create(oldTimeout))
	route(s, "POST /v2/sandboxes", http.StatusCreated, s.create(newTimeout))
	route(s, "GET /sandboxes/{sandbox}", http.StatusOK, s.getSandbox)
	route(s, "GET /v2/sandboxes?metadata&state&template&startedAfter&order&limit&nextToken", http.StatusOK, func(c *call, _ *none) (any, error) {
		return s.listSandboxes(c, c.list("state"), func(l listing[*sandbox.Sandbox]) ([]*sandbox.Sandbox, error) { return l.page(c) })
	})
	route(s, "GET /sandboxes?metadata", http.StatusOK, func(c *call, _ *none) (any, error) {
		return s.listSandboxes(c, []string{"running"}, listing[*sandbox.Sandbox].all)
	})
	route(s, "PUT /sandboxes/{sandbox}/network", http.StatusNoContent, s.updateNetwork)
}

func summaryOf(box *sandbox.Sandbox) summary {
	return summary{
		ID: box.ID, Template: box.Template, Alias: box.Template, Client: "paddock", EnvdVersion: envdVersion,
		CPUs: box.Resources.Cores(), MemoryMB: box.Resources.Memory >> 20,
	}
}

// connection is what a client needs to reach a sandbox's guest, as the caller.
func (s *server) connection(c *call, box *sandbox.Sandbox) (*connection, error) {
	return &connection{summaryOf(box), tokens{
		Domain: s.Ports.BaseURL.Host, Access: s.Passes.Token(scopedtoken.Guest, box.ID, c.key.ID), Visits: s.Passes.Token(scopedtoken.Visits, box.ID, c.key.ID),
	}}, s.Passes.RecordGrant(c.Context(), c.key, box.ID)
}

// stateOf calls one that has failed paused, since connecting brings it back.
func stateOf(box *sandbox.Sandbox) string {
	if box.State.Live() {
		return "running"
	}
	return "paused"
}

func listedOf(box *sandbox.Sandbox) listed {
	l := listed{
		summary: summaryOf(box), State: stateOf(box), DiskMB: box.Resources.Disk >> 20, Metadata: orEmpty(box.Labels),
		// Clients need a time even for one that has no end.
		StartedAt: box.CreatedAt, EndAt: cmp.Or(box.ExpiresAt, box.CreatedAt.Add(math.MaxInt64)),
		Mounts: each(box.Mounts, func(m sandbox.Mount) mount { return mount{Name: cmp.Or(m.Name, m.Volume), Path: m.Path} }),
	}
	if box.Renewal != nil && box.Renewal.Retention > 0 {
		l.Retention = new(int64(box.Renewal.Retention.Seconds()))
	}
	if box.BetweenTerms() {
		l.EndAt = box.Renewal.EndedAt
		if !box.ExpiresAt.IsZero() {
			l.ExpiresAt = &box.ExpiresAt
		}
	}
	return l
}

func (s *server) getSandbox(c *call, _ *none) (any, error) {
	box, err := s.Sandboxes.Get(c.Context(), c.key, c.target().Ref)
	if err != nil {
		return nil, err
	}
	d := detail{listed: listedOf(box), Domain: s.Ports.BaseURL.Host}
	d.Lifecycle.OnTimeout = "pause"
	d.Lifecycle.AutoResume = box.Renewal == nil || !box.Renewal.Manual
	if box.OnExpire == sandbox.ExpireDelete {
		d.Lifecycle.OnTimeout = "kill"
	}
	d.Network, d.Internet, err = s.networkOf(c, box)
	return d, err
}

func (s *server) listSandboxes(c *call, states []string, take func(listing[*sandbox.Sandbox]) ([]*sandbox.Sandbox, error)) (any, error) {
	filter := database.SandboxFilter{NewestFirst: c.query("order") != "asc"}
	var err, timeErr error
	filter.Labels, err = metadataOf(c.query("metadata"))
	if c.query("startedAfter") != "" {
		filter.Since, timeErr = time.Parse(time.RFC3339Nano, c.query("startedAfter"))
	}
	odd := slices.ContainsFunc(states, func(state string) bool { return state != "running" && state != "paused" })
	if err != nil || timeErr != nil || odd || !slices.Contains([]string{"", "asc", "desc"}, c.query("order")) {
		return nil, errdefs.New(errdefs.Invalid, "the metadata, state, order or startedAfter cannot be read").WithHint("give them as E2B's clients do")
	}
	template := nameOf(c.query("template"))
	boxes, err := take(listing[*sandbox.Sandbox]{
		fetch: func(page database.Page) ([]*sandbox.Sandbox, error) {
			return s.Sandboxes.List(c.Context(), c.key, filter, page)
		},
		place: func(box *sandbox.Sandbox) (time.Time, string) { return box.CreatedAt, box.ID },
		keep: func(box *sandbox.Sandbox) bool {
			made := template == "" || template == box.Template || template == nameOf(box.Env["E2B_TEMPLATE_ID"])
			return made && (len(states) == 0 || slices.Contains(states, stateOf(box)))
		},
	})
	return each(boxes, listedOf), err
}

// metadataOf reads a query within a query, whose keys and values have been escaped once more.
func metadataOf(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	labels := map[string]string{}
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	for key := range pairs {
		labels[unescape(key)] = unescape(pairs.Get(key))
	}
	return labels, err
}
