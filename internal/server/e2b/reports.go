package e2b

import (
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/model/audit"
)

type metric struct {
	Time        time.Time `json:"timestamp"`
	UnixTime    int64     `json:"timestampUnix"`
	CPUs        int       `json:"cpuCount"`
	CPUPercent  float64   `json:"cpuUsedPct"`
	MemoryUsed  int64     `json:"memUsed"`
	MemoryCache int64     `json:"memCache"` // always 0, because a sandbox's files do not count as its memory
	MemoryTotal int64     `json:"memTotal"`
	DiskUsed    int64     `json:"diskUsed"`
	DiskTotal   int64     `json:"diskTotal"`
}

type logEntry struct {
	Time    time.Time         `json:"timestamp"`
	Level   string            `json:"level"`
	Message string            `json:"message"`
	Fields  map[string]string `json:"fields,omitempty"`
}

// logLine is the form of a logEntry that E2B's CLI reads. Line is itself JSON.
type logLine struct {
	Time time.Time `json:"timestamp"`
	Line string    `json:"line"`
}

type logsReply struct {
	Entries []logEntry `json:"logEntries"`
	Lines   []logLine  `json:"logs"`
}

// loggedEvents are the audit events that make up a sandbox's logs. API requests are left out, since every request for
// the logs would add to them.
var loggedEvents = []string{"sandbox.*", "snapshot.*", "command.*", "code.*", "file.*", "net.*", "secret.*", "port.*"}

func (s *server) addReportRoutes() {
	addRoute(s, "GET /sandboxes/{sandbox}/metrics?start&end", http.StatusOK, s.getMetrics)
	addRoute(s, "GET /sandboxes/{sandbox}/logs?start&limit", http.StatusOK, s.getLogs)
}

func (s *server) getMetrics(c *call, _ *empty) (any, error) {
	const endOfTime = math.MaxInt64 - 1
	start, err := c.queryInt("start", 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	end, err := c.queryInt("end", endOfTime, endOfTime)
	if err != nil {
		return nil, err
	}
	box, err := s.requestedSandbox(c)
	if err != nil {
		return nil, err
	}
	current, err := s.Guests.UsageHistory(c.Context(), c.target())
	if err != nil {
		return nil, err
	}

	metrics := []metric{}
	for _, sample := range append(current.GetEarlier(), current) {
		if sample.GetCpuTime() == nil { // the sandbox is paused
			continue
		}
		at := time.Now().UTC()
		if sample.GetAt() != nil {
			at = sample.GetAt().AsTime()
		}
		// Clients round both ends of the range to whole seconds, so each end gets a second of slack.
		if at.Unix() < start-1 || at.Unix() > end+1 {
			continue
		}

		cpuShare := min(sample.GetCpus()/box.Resources.CPUs, 1)
		metrics = append(metrics, metric{
			Time:        at,
			UnixTime:    at.Unix(),
			CPUs:        box.Resources.Cores(),
			CPUPercent:  math.Round(cpuShare*10000) / 100,
			MemoryUsed:  sample.GetMemory(),
			MemoryTotal: box.Resources.Memory,
			DiskUsed:    sample.GetDisk(),
			DiskTotal:   box.Resources.Disk,
		})
	}
	return metrics, nil
}

func (s *server) getLogs(c *call, _ *empty) (any, error) {
	startMillis, err := c.queryInt("start", -1, math.MaxInt64/1000)
	if err != nil {
		return nil, err
	}
	limit, err := c.queryInt("limit", maxPageSize, maxPageSize)
	if err != nil {
		return nil, err
	}

	query := auditlog.Query{Sandbox: c.sandboxRef(), Types: loggedEvents}
	if startMillis >= 0 {
		query.Since = time.UnixMilli(startMillis)
	}
	events, err := s.Log.List(c.Context(), c.caller, query, int(limit))
	if err != nil {
		return nil, err
	}
	entries := mapSlice(events, newLogEntry)
	return logsReply{Entries: entries, Lines: mapSlice(entries, newLogLine)}, nil
}

func newLogEntry(line auditlog.Line) logEntry {
	var event audit.Event
	_ = json.Unmarshal(line.JSON, &event) // the audit log encoded the line from this type

	entry := logEntry{
		Time:    event.Time,
		Level:   "info",
		Message: strings.TrimSpace(string(event.Type) + " " + event.Target),
		Fields:  map[string]string{"outcome": event.Outcome},
	}
	if event.Outcome == audit.Failed || event.Outcome == audit.Denied {
		entry.Level = "warn"
	}
	return entry
}

func newLogLine(entry logEntry) logLine {
	fields := map[string]string{"level": entry.Level, "message": entry.Message, "logger": "paddock"}
	line, _ := json.Marshal(fields) //nolint:errchkjson // a map of strings always encodes
	return logLine{Time: entry.Time, Line: string(line)}
}
