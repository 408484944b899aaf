package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// call is a request that has been let in.
type call struct {
	*http.Request
	w   http.ResponseWriter
	key *apikey.Key
	// status is that of the reply, if it succeeds.
	status int
}

type none struct{}

func (c *call) target() sandboxes.Target {
	return sandboxes.Target{Caller: c.key, Ref: c.PathValue("sandbox")}
}

func (c *call) query(name string) string { return c.URL.Query().Get(name) }

// list returns the values of a parameter, whether it is repeated or has commas.
func (c *call) list(name string) []string {
	return strings.FieldsFunc(strings.Join(c.URL.Query()[name], ","), func(r rune) bool { return r == ',' })
}

// number is nil if the parameter is absent.
func (c *call) number(name string, most int64) (*int64, error) {
	if !c.URL.Query().Has(name) {
		return nil, nil //nolint:nilnil // see above
	}
	n, err := strconv.ParseInt(c.query(name), 10, 64)
	if err != nil || n < 0 || n > most {
		return nil, errdefs.New(errdefs.Invalid, "%s is %.40q", name, c.query(name)).WithHint("give a whole number up to %d", most)
	}
	return &n, nil
}

// handle makes a route of "METHOD /path?parameter&…", which refuses any other parameter or field. A nil result has no body.
func handle[In any](route string, status int, refuse refusal, fn func(*call, *In) (any, error)) (string, http.Handler) {
	pattern, parameters, _ := strings.Cut(route, "?")
	serve := func(c *call) (any, error) {
		for name := range c.URL.Query() {
			if !slices.Contains(strings.Split(parameters, "&"), name) {
				return nil, unsupported("the parameter "+strconv.Quote(name[:min(len(name), 80)]), "leave it out")
			}
		}
		var in In
		if _, bodiless := any(in).(none); !bodiless {
			body, err := middleware.ReadJSON(c.w, c.Request)
			if err := cmp.Or(err, decode(body, &in)); err != nil {
				return nil, err
			}
		}
		return fn(c, &in)
	}
	return pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, w: w, key: middleware.Caller(r.Context()), status: status}
		switch result, err := serve(c); {
		case err != nil:
			refuse(w, r, err)
		case c.status == written:
		case result == nil:
			w.WriteHeader(c.status)
		default:
			writeJSON(w, c.status, result)
		}
	})
}

// written is the status of a route that writes its own reply.
const written = 0

// route adds one that takes an API key.
func route[In any](s *server, route string, status int, fn func(*call, *In) (any, error)) {
	s.control.Handle(handle(route, status, refuse, fn))
}

func decode(body []byte, into any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		return nil
	} else if field, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return unsupported("the field "+field[:min(len(field), 80)], "leave it out")
	}
	return errdefs.New(errdefs.Invalid, "the body cannot be read: %.200s", strings.TrimPrefix(err.Error(), "json: ")).WithHint("send what E2B's API takes")
}

// listing is a list of records by time and ID.
type listing[T any] struct {
	fetch func(database.Page) ([]T, error)
	place func(T) (time.Time, string)
	// keep, if set, selects among them.
	keep func(T) bool
}

const defaultPage, largestPage = 100, 1000

// page returns the one that a call asks for, and tells it of the next.
func (l listing[T]) page(c *call) ([]T, error) {
	limit, err := c.number("limit", largestPage)
	if err != nil {
		return nil, err
	}
	size := int(cmp.Or(*cmp.Or(limit, new(int64)), defaultPage))
	records, err := l.from(c.query("nextToken"), size+1)
	if len(records) > size {
		records = records[:size]
		c.w.Header().Set("X-Next-Token", middleware.Cursor(l.place(records[size-1])))
	}
	return records, err
}

func (l listing[T]) all() ([]T, error) { return l.from("", math.MaxInt) }

// from returns at least so many records, or all that there are.
func (l listing[T]) from(cursor string, enough int) (kept []T, err error) {
	page, ok := middleware.PageAt(cursor, min(max(enough, defaultPage), largestPage))
	if !ok {
		return nil, errdefs.New(errdefs.Invalid, "nextToken is not one of this list").WithHint("pass X-Next-Token as it came")
	}
	for len(kept) < enough {
		records, err := l.fetch(page)
		if err != nil || len(records) == 0 {
			return kept, err
		}
		page.AfterTime, page.AfterID = l.place(records[len(records)-1])
		kept = append(kept, slices.DeleteFunc(records, func(record T) bool { return l.keep != nil && !l.keep(record) })...)
	}
	return kept, nil
}

// each converts a list, into one that is never nil.
func each[From, To any](records []From, convert func(From) To) []To {
	items := make([]To, len(records))
	for i, record := range records {
		items[i] = convert(record)
	}
	return items
}

func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
