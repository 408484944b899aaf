package api

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/control/jobs"
)

// InLog is where to read a job's log from.
type InLog struct {
	After       int64  `query:"after" minimum:"0" doc:"The number of the last entry that has been read"`
	LastEventID string `header:"Last-Event-ID" doc:"Wins over after"`
}

func logOperation[Entry, Record any](s *server, path, id, summary string) huma.Operation {
	op := operation("GET "+path+"/events", id, summary)
	entry := reflect.TypeFor[Entry]()
	op.Description = fmt.Sprintf("Server-sent events: `start`; an `entry` for each %s, whose ID is its number; and `end`, with the %s when that has ended.", entry.Name(), reflect.TypeFor[Record]().Name())
	op.Responses = map[string]*huma.Response{"200": s.jsonResponse("The data of an entry", eventsType, entry)}
	return op
}

// serveLog follows the log of a job that the caller has been shown.
func serveLog[P, E, Entry, Record any](
	w http.ResponseWriter, r *http.Request, in InLog, store *jobs.Store[P, E], job *jobs.Job[P],
	describeEntry func(E) Entry, describe func(*jobs.Job[P]) Record,
) (err error) {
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
		ended, err := store.FollowLog(r.Context(), job.Team, job.ID, in.After, func(number int64, entry E) error {
			return events.send("entry", strconv.FormatInt(number, 10), describeEntry(entry))
		})
		if err != nil {
			return err
		}
		return events.send("end", "", describe(ended))
	})
}
