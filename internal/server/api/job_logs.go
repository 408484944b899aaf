package api

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"

	"github.com/paddock-run/paddock/internal/control/jobs"
)

// LogPosition selects where to start reading the log of a job, which is a turn, a batch or a GPU lease.
type LogPosition struct {
	After       int64  `query:"after" minimum:"0" doc:"Starts after the entry with this number"`
	LastEventID string `header:"Last-Event-ID" doc:"Resumes after the event with this ID. It overrides the after parameter."`
}

func (p LogPosition) lastSeen() (int64, error) {
	if p.LastEventID == "" {
		return p.After, nil
	}
	number, err := strconv.ParseInt(p.LastEventID, 10, 64)
	if err != nil {
		return 0, errBadEventID()
	}
	return number, nil
}

// newJobLogRoute describes the route that follows the log of the job at path.
func newJobLogRoute[Entry, Job any](s *server, path, id, summary string) route {
	description := fmt.Sprintf(
		"Server-sent events: `start`; an `entry` for each %s, with its number as the event ID; "+
			"and finally `end` with the finished %s.",
		reflect.TypeFor[Entry]().Name(), reflect.TypeFor[Job]().Name())
	return newRoute("GET "+path+"/events", id, summary).
		withDescription(description).
		withResponse(http.StatusOK, documentResponse[Entry](s, "The data of an entry event", eventsType))
}

// serveJobLog streams a job's log until the job ends. The handler must have checked that the caller may see the job.
func serveJobLog[Progress, Entry, EntryInfo, JobInfo any](
	w http.ResponseWriter,
	r *http.Request,
	position LogPosition,
	store *jobs.Store[Progress, Entry],
	job *jobs.Job[Progress],
	entryInfo func(Entry) EntryInfo,
	jobInfo func(*jobs.Job[Progress]) JobInfo,
) error {
	after, err := position.lastSeen()
	if err != nil {
		return err
	}
	if err := job.CheckCursor(after); err != nil {
		return err
	}

	return serveEvents(w, r, func(events *eventStream) error {
		if err := events.sendEmpty("start", ""); err != nil {
			return err
		}
		ended, err := store.FollowLog(r.Context(), job.Team, job.ID, after, func(number int64, entry Entry) error {
			return events.send("entry", strconv.FormatInt(number, 10), entryInfo(entry))
		})
		if err != nil {
			return err
		}
		return events.send("end", "", jobInfo(ended))
	})
}
