package controltest

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"testing/fstest"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// eventJournal is a runner's journal of audit events.
type eventJournal struct {
	monitor

	lines []byte
}

func (j *eventJournal) append(event *audit.Event) error {
	line, err := json.Marshal(event)
	if err != nil {
		return fmt.Errorf("encode the event: %w", err)
	}
	j.Lock()
	defer j.Unlock()
	j.lines = fmt.Appendf(j.lines, "%s\n", line)
	j.notify()
	return nil
}

func (j *eventJournal) read(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error) {
	j.Lock()
	defer j.Unlock()
	position := int(req.GetPosition())
	if err := j.waitUntil(ctx, func() bool { return !req.GetWait() || len(j.lines) > position }); err != nil {
		return nil, err
	}
	return &runnerpb.EventsResponse{Lines: j.lines[min(position, len(j.lines)):], Next: int64(len(j.lines))}, nil
}

// files returns what a stopped runner leaves behind: a complete journal, in the layout of journal.Pack.
func (j *eventJournal) files() fs.FS {
	j.Lock()
	defer j.Unlock()
	files := fstest.MapFS{"journal/boot": {Data: []byte("packed")}}
	if len(j.lines) > 0 {
		files["journal/0"] = &fstest.MapFile{Data: j.lines}
	}
	return files
}
