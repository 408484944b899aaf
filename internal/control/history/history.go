// Package history reads the files of snapshots and volumes, and compares two snapshots, without starting a sandbox.
// It also lists a sandbox's steps, and says what a rewind would do. It runs in the server.
package history

import (
	"errors"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
)

// Service implements the use cases that read stored files.
type Service struct {
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Snapshots *snapshots.Service
	Volumes   *volumes.Service
	Guests    *guestconn.Service
	Log       *auditlog.Service

	archives openArchives
}

// errPageFull stops a walk when a page has no room for the next entry.
var errPageFull = errors.New("the page is full")
