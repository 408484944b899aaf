package paddock

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// SnapshotRequest describes a snapshot. Every field is optional.
type SnapshotRequest struct {
	Name      string `json:"name,omitempty" doc:"Works wherever the snapshot's ID does"`
	FilesOnly bool   `json:"files_only,omitempty" doc:"Leave out memory and processes"`
}

// SnapshotInfo is the record of a snapshot.
type SnapshotInfo struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Sandbox   string    `json:"sandbox" doc:"The sandbox that it was taken of"`
	Lineage   string    `json:"lineage" doc:"The ID of that sandbox's first ancestor"`
	Parent    string    `json:"parent,omitempty" doc:"The nearest earlier snapshot that it descends from and that is still kept"`
	Reason    string    `json:"reason" enum:"requested,rolling,pause,fork,rewind,start,turn,move" doc:"requested; or for an automatic one, rolling, pause, fork, rewind, start, turn or move"`
	Memory    bool      `json:"memory" doc:"It is a checkpoint: it has memory and processes, and not only files"`
	Durable   bool      `json:"durable" doc:"False for the moment in which that of a fork is still being stored"`
	Template  string    `json:"template"`
	Isolation string    `json:"isolation" doc:"Of the sandbox that it was taken of. Its files start under any, and its memory under this alone."`
	Image     string    `json:"image"`
	Files     int64     `json:"files" doc:"How many names differ from the template's"`
	Unsettled int64     `json:"unsettled" doc:"How many files kept changing while a rolling snapshot read them"`
	Size      Size      `json:"size" doc:"Of its files and memory"`
	Added     Size      `json:"added" doc:"What it added to the storage when it was taken"`
	CreatedAt time.Time `json:"created_at"`
}

// SnapshotFilter selects snapshots. Empty fields select all.
type SnapshotFilter struct {
	// Sandbox is a name, or an ID that may be a deleted sandbox's.
	Sandbox string
	Reason  string
}

// ResumeRequest describes a resume. Every field is optional.
type ResumeRequest struct {
	TTL       *Duration `json:"ttl,omitempty" doc:"A new lifetime, counted from now; 0 removes it"`
	FilesOnly bool      `json:"files_only,omitempty" doc:"Leave out the memory and processes that it was paused with"`
}

// ForkRequest describes the children of a fork. Every field is optional.
type ForkRequest struct {
	Count  int               `json:"count,omitempty" doc:"From 1, which is the default, to 100"`
	TTL    *Duration         `json:"ttl,omitempty" doc:"Their lifetime; 0 is none. By default they expire when their parent does."`
	Labels map[string]string `json:"labels,omitempty" doc:"Laid over their parent's"`

	Snapshot string `json:"snapshot,omitempty" doc:"Fork from this point of its past, and not from now"`
	Turn     string `json:"turn,omitempty" doc:"Or from the end of this turn, with the conversation: an ID, a number, or last"`
	Session  string `json:"session,omitempty" doc:"That turn's"`
}

// RewindRequest names a snapshot, a time or a turn.
type RewindRequest struct {
	Snapshot  string   `json:"snapshot,omitempty" doc:"An ID or name, of this sandbox or its kin"`
	Ago       Duration `json:"ago,omitempty" doc:"Goes to the last snapshot that is at least this old"`
	FilesOnly bool     `json:"files_only,omitempty" doc:"Leave out a checkpoint's memory and processes"`
	Turn      string   `json:"turn,omitempty" doc:"Goes to the end of this turn, with the conversation: an ID, a number, or last"`
	Session   string   `json:"session,omitempty" doc:"That turn's"`
}

// RewindResult says what a rewind did, and what it could not undo.
type RewindResult struct {
	Sandbox  SandboxInfo `json:"sandbox"`
	Snapshot string      `json:"snapshot" doc:"Where it went"`
	From     time.Time   `json:"from" doc:"When that was taken"`
	Memory   bool        `json:"memory" doc:"Its processes came back too"`
	Undo     string      `json:"undo,omitempty" doc:"The snapshot of what it was before; rewind to that to undo this"`
	// Effects are not undone.
	Effects      []Effect `json:"effects" nullable:"false" doc:"The first 1000 requests and tunnels since then that may have changed the world outside. They are not undone."`
	TotalEffects int      `json:"total_effects"`
	Volumes      []string `json:"volumes" nullable:"false" doc:"The paths of the volumes that it can write. They are left as they were."`
}

// Effect is something that a sandbox sent out.
type Effect struct {
	Sequence int64     `json:"sequence" doc:"Of its event in the audit log"`
	Time     time.Time `json:"time"`
	Target   string    `json:"target" doc:"A method and URL, or the address of a tunnel"`
	Status   int       `json:"status,omitempty" doc:"Of the reply, if there was one"`
}

// Recovery is a time when a sandbox came back with less than it had.
type Recovery struct {
	At       time.Time `json:"at"`
	Reason   string    `json:"reason" doc:"A reason for which a sandbox fails, or fallback if a checkpoint could not be restored"`
	Cause    string    `json:"cause"`
	Snapshot string    `json:"snapshot,omitempty" doc:"What it went back to; absent for its template"`
	From     time.Time `json:"from" doc:"The time of that state. What it did afterwards is lost."`
	Memory   bool      `json:"memory" doc:"The processes of that time came back too"`
	Lost     string    `json:"lost" doc:"All that in a sentence"`
}

// ChangesRequest selects changes. Every field is optional.
type ChangesRequest struct {
	// From is a snapshot in place of the sandbox's creation, and To one in place of now.
	From, To string
	// Path keeps to a file or folder.
	Path string
	// Diffs asks for those of text files.
	Diffs bool
}

// The types of Change.
const (
	Added   = "added"
	Changed = "changed"
	Removed = "removed"
)

// Change is a name that differs between two states of a sandbox.
type Change struct {
	Path    string `json:"path"`
	RawPath []byte `json:"path_base64,omitempty" doc:"The exact path, present only if it is not UTF-8"`
	Type    string `json:"type" enum:"added,changed,removed"`
	Before  *Entry `json:"before,omitempty"`
	After   *Entry `json:"after,omitempty"`
	Diff    string `json:"diff,omitempty" doc:"A unified diff, if they were asked for"`
	Binary  bool   `json:"binary,omitempty" doc:"There is no diff, since a side is not UTF-8 text of up to 1 MiB"`
}

// ChangesPage is a page of changes, with what was compared.
type ChangesPage struct {
	Page[Change]

	From string `json:"from,omitempty" doc:"A snapshot; absent for the template"`
	To   string `json:"to,omitempty"`
}

func (s *Sandbox) post(route string, body any) request {
	return request{method: http.MethodPost, path: s.path + route, json: body}
}

// Pause returns when the sandbox holds nothing but storage. The next call to it wakes it.
func (s *Sandbox) Pause(ctx context.Context) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, s.post("/pause", nil))
}

// Resume returns when the sandbox runs. One that has failed goes back to its newest snapshot.
func (s *Sandbox) Resume(ctx context.Context, req ResumeRequest) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, s.post("/resume", req))
}

// Snapshot returns when a snapshot is in storage. It is kept until it is deleted.
func (s *Sandbox) Snapshot(ctx context.Context, req SnapshotRequest) (*SnapshotInfo, error) {
	return fetch[SnapshotInfo](ctx, s.client, s.post("/snapshots", req))
}

// Fork returns running copies of the sandbox, with its memory and processes.
// If ctx ends first, Fork waits for the children and deletes them before it returns.
func (s *Sandbox) Fork(ctx context.Context, req ForkRequest) ([]*Sandbox, error) {
	if err := checkText(nil, req.Labels); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// Only the reply names the children, so it is awaited even if they are no longer wanted.
	longer, release := outlasting(ctx)
	defer release()
	page, err := fetch[Page[SandboxInfo]](longer, s.client, s.post("/fork", req))
	if ctx.Err() != nil && ErrorCode(err) == "" {
		for i := 0; err == nil && i < len(page.Items); i++ {
			err = s.client.Sandbox(page.Items[i].ID).Delete(longer)
		}
		return nil, undone(ctx, err)
	}
	if err != nil {
		return nil, err
	}
	children := make([]*Sandbox, len(page.Items))
	for i := range children {
		children[i], _ = s.client.handle(&page.Items[i], nil)
	}
	return children, nil
}

// Rewind puts the sandbox back to a snapshot, after saving the present.
func (s *Sandbox) Rewind(ctx context.Context, req RewindRequest) (*RewindResult, error) {
	return fetch[RewindResult](ctx, s.client, s.post("/rewind", req))
}

// Changes lists what has been added, changed and removed, a folder before what it holds.
func (s *Sandbox) Changes(ctx context.Context, req ChangesRequest) ([]Change, error) {
	return list[Change](ctx, s.client, s.path+"/changes", params("from", req.From, "to", req.To, "path", req.Path, "diffs", strconv.FormatBool(req.Diffs), "limit", "1000"))
}

// ListSnapshots returns the team's snapshots, oldest first.
func (c *Client) ListSnapshots(ctx context.Context, filter SnapshotFilter) ([]SnapshotInfo, error) {
	return list[SnapshotInfo](ctx, c, "/v1/snapshots", params("sandbox", filter.Sandbox, "reason", filter.Reason))
}

// Snapshot describes the snapshot that has an ID or name.
func (c *Client) Snapshot(ctx context.Context, ref string) (*SnapshotInfo, error) {
	return fetch[SnapshotInfo](ctx, c, request{method: http.MethodGet, path: "/v1/snapshots" + segment(ref)})
}

// SnapshotFiles reads a snapshot's files without starting it. They cannot be changed.
func (c *Client) SnapshotFiles(ref string) *Files {
	return &Files{client: c, path: "/v1/snapshots" + segment(ref)}
}

// DeleteSnapshot removes a snapshot. Sandboxes that were made from it go on working.
func (c *Client) DeleteSnapshot(ctx context.Context, ref string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: "/v1/snapshots" + segment(ref)}, nil)
}
