package api

import (
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/control/jobs"
)

// InLog is where to read a job's log from.
type InLog struct {
	After       int64  `query:"after" minimum:"0" doc:"The number of the last entry that has been read"`
	LastEventID string `header:"Last-Event-ID" doc:"Wins over after"`
}

func logOperation(path, id, summary, entry, record string) huma.Operation {
	op := operation("GET "+path+"/events", id, summary)
	op.Description = "Server-sent events: `start`; an `entry` for each " + entry + ", whose ID is its number; and `end`, with the " + record + " when that has ended."
	return op
}

// serveLog follows the log of a job that the caller has been shown.
func serveLog[P, E, Record any](w http.ResponseWriter, r *http.Request, in InLog, book jobs.Book[P, E], job *jobs.Job[P], describe func(*jobs.Job[P]) Record) (err error) {
	if in.LastEventID != "" {
		if in.After, err = strconv.ParseInt(in.LastEventID, 10, 64); err != nil {
			return errEventID()
		}
	}
	if err := job.CheckCursor(in.After); err != nil {
		return err
	}
	return serveEvents(w, r, func(events *eventStream) error {
		if err := events.send("start", "", struct{}{}); err != nil {
			return err
		}
		ended, err := book.Follow(r.Context(), job.Team, job.ID, in.After, func(number int64, entry E) error {
			return events.send("entry", strconv.FormatInt(number, 10), entry)
		})
		if err != nil {
			return err
		}
		return events.send("end", "", describe(ended))
	})
}
