package e2b

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/model/audit"
)

type (
	metric struct {
		At       time.Time `json:"timestamp"`
		Unix     int64     `json:"timestampUnix"`
		CPUs     int       `json:"cpuCount"`
		CPUShare float64   `json:"cpuUsedPct"`
		Memory   int64     `json:"memUsed"`
		// Cache is always 0: a sandbox's files do not count as its memory.
		Cache       int64 `json:"memCache"`
		TotalMemory int64 `json:"memTotal"`
		Disk        int64 `json:"diskUsed"`
		TotalDisk   int64 `json:"diskTotal"`
	}
	logEntry struct {
		At      time.Time         `json:"timestamp"`
		Level   string            `json:"level"`
		Message string            `json:"message"`
		Fields  map[string]string `json:"fields,omitempty"`
	}
	logLine struct {
		At   time.Time `json:"timestamp"`
		Line string    `json:"line"`
	}
)

func (s *server) reportRoutes() {
	route(s, "GET /sandboxes/{sandbox}/metrics?start&end", http.StatusOK, s.metrics)
	route(s, "GET /sandboxes/{sandbox}/logs?start&limit", http.StatusOK, s.logs)
}

func (s *server) metrics(c *call, _ *none) (any, error) {
	start, startErr := c.number("start", math.MaxInt64)
	end, endErr := c.number("end", math.MaxInt64-1)
	box, err := s.Sandboxes.Get(c.Context(), c.key, c.target().Ref)
	if err := cmp.Or(startErr, endErr, err); err != nil {
		return nil, err
	}
	now, err := s.Guests.UsageHistory(c.Context(), c.target())
	metrics := []metric{}
	for _, u := range append(now.GetEarlier(), now) {
		at := time.Now().UTC()
		if u.GetAt() != nil {
			at = u.GetAt().AsTime()
		}
		// Clients round the two ends to seconds. A paused sandbox has nothing to measure.
		if u.GetCpuTime() != nil && (start == nil || at.Unix() >= *start-1) && (end == nil || at.Unix() <= *end+1) {
			metrics = append(metrics, metric{
				At: at, Unix: at.Unix(), CPUs: box.Resources.Cores(), CPUShare: math.Round(min(u.GetCpus()/box.Resources.CPUs, 1)*10000) / 100,
				Memory: u.GetMemory(), TotalMemory: box.Resources.Memory, Disk: u.GetDisk(), TotalDisk: box.Resources.Disk,
			})
		}
	}
	return metrics, err
}

// logs are a sandbox's audit events, but for the calls themselves, which would include these.
func (s *server) logs(c *call, _ *none) (any, error) {
	start, startErr := c.number("start", math.MaxInt64/1000)
	limit, err := c.number("limit", largestPage)
	if err := cmp.Or(startErr, err); err != nil {
		return nil, err
	}
	q := auditlog.Query{Sandbox: c.target().Ref, Types: []string{"sandbox.*", "snapshot.*", "command.*", "code.*", "file.*", "net.*", "secret.*", "port.*"}}
	if start != nil {
		q.Since = time.UnixMilli(*start)
	}
	events, err := s.Log.List(c.Context(), c.key, q, int(*cmp.Or(limit, new(int64(largestPage)))))
	entries := each(events, func(line auditlog.Line) logEntry {
		var e audit.Event
		_ = json.Unmarshal(line.JSON, &e) // the log has just written it
		entry := logEntry{At: e.Time, Level: "info", Message: strings.TrimSpace(string(e.Type) + " " + e.Target), Fields: map[string]string{"outcome": e.Outcome}}
		if e.Outcome == audit.Failed || e.Outcome == audit.Denied {
			entry.Level = "warn"
		}
		return entry
	})
	lines := each(entries, func(e logEntry) logLine {
		line, _ := json.Marshal(map[string]string{"level": e.Level, "message": e.Message, "logger": "paddock"})
		return logLine{At: e.At, Line: string(line)}
	})
	return map[string]any{"logs": lines, "logEntries": entries}, err
}
