package paddock

import (
	"context"
	"strconv"
	"time"
)

// SnapshotRequest describes a new snapshot. Every field is optional.
type SnapshotRequest struct {
	Name      string `json:"name,omitempty" doc:"A name that works wherever the snapshot's ID does"`
	FilesOnly bool   `json:"files_only,omitempty" doc:"Saves only the files, without memory and processes"`
}

// SnapshotInfo describes a snapshot.
type SnapshotInfo struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Sandbox   string    `json:"sandbox" doc:"The ID of the sandbox that the snapshot was taken of"`
	Lineage   string    `json:"lineage" doc:"The ID of the sandbox's first ancestor"`
	Parent    string    `json:"parent,omitempty" doc:"The nearest ancestor of this snapshot that still exists"`
	Reason    string    `json:"reason" enum:"requested,rolling,pause,fork,rewind,start,turn,move,before-step,after-step" doc:"Why the snapshot was taken: requested, or for an automatic snapshot rolling (periodic), pause, fork, rewind, start, turn, move, before-step or after-step"`
	Steps     []string  `json:"steps,omitempty" doc:"The IDs of the steps that ended with this snapshot"`
	Memory    bool      `json:"memory" doc:"Whether the snapshot is a checkpoint, which contains memory and processes as well as files"`
	Durable   bool      `json:"durable" doc:"Whether the snapshot is in storage. It is false only briefly, while the snapshot of a fork is being stored."`
	Template  string    `json:"template"`
	Isolation string    `json:"isolation" doc:"The isolation of the sandbox that the snapshot was taken of. The files can be restored under any isolation, but the memory only under this one."`
	Image     string    `json:"image"`
	Files     int64     `json:"files" doc:"How many paths differ from the template"`
	Unsettled int64     `json:"unsettled" doc:"How many files kept changing while a periodic snapshot read them"`
	Size      Size      `json:"size" doc:"The size of the snapshot's files and memory"`
	Added     Size      `json:"added" doc:"How much storage the snapshot added when it was taken"`
	CreatedAt time.Time `json:"created_at"`
}

// SnapshotFilter selects snapshots. Empty fields match every snapshot.
type SnapshotFilter struct {
	// Sandbox is a sandbox's name or ID. An ID works even after the sandbox has been deleted.
	Sandbox string
	Reason  string
}

// ResumeRequest describes how to resume a sandbox. Every field is optional.
type ResumeRequest struct {
	TTL       *Duration `json:"ttl,omitempty" doc:"A new lifetime, counted from now. 0 makes it unlimited."`
	FilesOnly bool      `json:"files_only,omitempty" doc:"Restores only the files, without the memory and processes that the sandbox was paused with"`
}

// ForkRequest describes the sandboxes that a fork creates. Every field is optional.
type ForkRequest struct {
	Count  int               `json:"count,omitempty" doc:"How many copies to create, from 1 (the default) to 100"`
	TTL    *Duration         `json:"ttl,omitempty" doc:"The lifetime of the copies. 0 means unlimited. By default they expire when their parent does."`
	Labels map[string]string `json:"labels,omitempty" doc:"Labels that are added to the parent's, and override them"`

	Name     string `json:"name,omitempty" doc:"A name for the copy. Several copies are named NAME-1, NAME-2 and so on."`
	Numbered bool   `json:"numbered,omitempty" doc:"Names even a single copy NAME-1"`

	Snapshot string `json:"snapshot,omitempty" doc:"A snapshot to fork from, instead of the sandbox's current state"`
	Turn     string `json:"turn,omitempty" doc:"A turn to fork from, given as an ID, a number or last. The copies start from the end of the turn, with its conversation."`
	Session  string `json:"session,omitempty" doc:"The session that the turn belongs to"`
}

// RewindRequest says where to rewind a sandbox to. Set one of Snapshot, Ago, Before and Turn.
type RewindRequest struct {
	Snapshot  string   `json:"snapshot,omitempty" doc:"The ID or name of a snapshot in the sandbox's lineage"`
	Ago       Duration `json:"ago,omitempty" doc:"Rewinds to the latest snapshot that is at least this old"`
	Before    string   `json:"before,omitempty" doc:"Rewinds to the files as they were before the command or other step with this ID. This ends the sandbox's processes, unless that state is a checkpoint."`
	FilesOnly bool     `json:"files_only,omitempty" doc:"Restores only the files of a checkpoint, without its memory and processes"`
	Turn      string   `json:"turn,omitempty" doc:"Rewinds the sandbox and the conversation to the end of a turn, given as an ID, a number or last"`
	Session   string   `json:"session,omitempty" doc:"The session that the turn belongs to"`
}

// RewindResult reports what a rewind did, and what it could not undo.
type RewindResult struct {
	Sandbox      SandboxInfo `json:"sandbox"`
	Snapshot     string      `json:"snapshot" doc:"The snapshot that was restored"`
	From         time.Time   `json:"from" doc:"When the restored snapshot was taken"`
	Memory       bool        `json:"memory" doc:"Whether memory and processes were restored as well as files"`
	Undo         string      `json:"undo,omitempty" doc:"A snapshot of the state just before the rewind. Rewind to it to undo this rewind."`
	Effects      []Effect    `json:"effects" nullable:"false" doc:"The first 1000 requests and tunnels since the snapshot that may have changed something outside the sandbox. The rewind did not undo them."`
	TotalEffects int         `json:"total_effects"`
	Volumes      []string    `json:"volumes" nullable:"false" doc:"The paths of the sandbox's writable volumes. The rewind did not change them."`
}

// RewindPreview says what a rewind would do.
type RewindPreview struct {
	Snapshot      string    `json:"snapshot" doc:"The snapshot that would be restored"`
	From          time.Time `json:"from" doc:"When that snapshot was taken"`
	Memory        bool      `json:"memory" doc:"Whether memory and processes would be restored as well as files"`
	EndsProcesses bool      `json:"ends_processes" doc:"Whether the rewind would end any process. For a paused sandbox, it says whether the rewind may do so."`
	Processes     []Process `json:"processes" nullable:"false" doc:"The processes that would end: all of them without memory, and otherwise those of the commands that started after the snapshot. A paused sandbox's are not listed."`
}

// Effect is a request or tunnel that may have changed something outside a sandbox.
type Effect struct {
	Sequence int64     `json:"sequence" doc:"The sequence number of the effect's event in the audit log"`
	Time     time.Time `json:"time"`
	Target   string    `json:"target" doc:"The method and URL of a request, or the address of a tunnel"`
	Status   int       `json:"status,omitempty" doc:"The HTTP status of the response, if there was a response"`
}

// Recovery describes an occasion on which a sandbox was restored but lost some state.
type Recovery struct {
	At       time.Time `json:"at"`
	Reason   string    `json:"reason" doc:"The reason for the sandbox's failure, or fallback if a checkpoint could not be restored"`
	Cause    string    `json:"cause"`
	Snapshot string    `json:"snapshot,omitempty" doc:"The snapshot that was restored. Absent if the sandbox restarted from its template."`
	From     time.Time `json:"from" doc:"When the restored state was saved. Everything that the sandbox did afterwards was lost."`
	Memory   bool      `json:"memory" doc:"Whether memory and processes were restored as well as files"`
	Lost     string    `json:"lost" doc:"A sentence that describes what was lost"`
}

// ChangesRequest selects which file changes to list. Every field is optional.
type ChangesRequest struct {
	// From and To are the snapshots to compare. They default to the sandbox's initial and current states.
	From, To string
	// Command lists what the command or other step with this ID changed, in place of From and To.
	Command string
	// Path limits the list to one file or directory.
	Path string
	// Diffs adds a unified diff for each text file.
	Diffs bool
}

// The values of Change.Type.
const (
	Added   = "added"
	Changed = "changed"
	Removed = "removed"
)

// Change is a path that differs between two states of a sandbox.
type Change struct {
	Path    string `json:"path"`
	RawPath []byte `json:"path_base64,omitempty" doc:"The exact bytes of the path. Present only if the path is not valid UTF-8."`
	Type    string `json:"type" enum:"added,changed,removed"`
	Before  *Entry `json:"before,omitempty"`
	After   *Entry `json:"after,omitempty"`
	Diff    string `json:"diff,omitempty" doc:"A unified diff, if diffs were requested"`
	Binary  bool   `json:"binary,omitempty" doc:"Whether the diff was left out because one version is not UTF-8 text or exceeds 1 MiB"`
}

// ChangesPage is a page of file changes, with the snapshots that were compared.
type ChangesPage struct {
	Page[Change]

	From string `json:"from,omitempty" doc:"The snapshot of the earlier state. Absent if that state is the template."`
	To   string `json:"to,omitempty" doc:"The snapshot of the later state"`
}

// Pause saves the sandbox with its memory, and releases everything but its storage. The next command or file access
// resumes it.
func (s *Sandbox) Pause(ctx context.Context) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, post(s.path+"/pause", nil))
}

// Resume resumes the sandbox and waits until it is running. A failed sandbox restarts from its latest snapshot.
func (s *Sandbox) Resume(ctx context.Context, req ResumeRequest) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, post(s.path+"/resume", req))
}

// Snapshot takes a snapshot and waits until it is stored. The snapshot is kept until it is deleted.
func (s *Sandbox) Snapshot(ctx context.Context, req SnapshotRequest) (*SnapshotInfo, error) {
	return fetch[SnapshotInfo](ctx, s.client, post(s.path+"/snapshots", req))
}

// Fork creates running copies of the sandbox, including its memory and processes. If ctx ends first, Fork waits for the
// copies and deletes them before it returns.
func (s *Sandbox) Fork(ctx context.Context, req ForkRequest) ([]*Sandbox, error) {
	if err := checkUTF8(nil, req.Labels); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	// Only the response names the copies, so it is needed even if they are no longer wanted.
	graceCtx, cancel := withUndoGrace(ctx)
	defer cancel()
	page, err := fetch[Page[SandboxInfo]](graceCtx, s.client, post(s.path+"/fork", req))
	if err != nil {
		// Unless the server refused the fork, the copies may exist.
		if ctx.Err() != nil && ErrorCode(err) == "" {
			return nil, cancellationError(ctx, err)
		}
		return nil, err
	}

	children := make([]*Sandbox, len(page.Items))
	for i := range children {
		children[i] = s.client.handleFor(&page.Items[i])
	}
	if ctx.Err() != nil {
		return nil, cancellationError(ctx, deleteAll(graceCtx, children))
	}
	return children, nil
}

// Rewind returns the sandbox to an earlier snapshot. It saves the current state first, so the rewind can be undone.
func (s *Sandbox) Rewind(ctx context.Context, req RewindRequest) (*RewindResult, error) {
	return fetch[RewindResult](ctx, s.client, post(s.path+"/rewind", req))
}

// PreviewRewind says what Rewind would restore, and which processes it would end. It changes nothing.
func (s *Sandbox) PreviewRewind(ctx context.Context, req RewindRequest) (*RewindPreview, error) {
	return fetch[RewindPreview](ctx, s.client, post(s.path+"/rewind/preview", req))
}

// Changes lists the files that were added, changed and removed. A directory comes before its contents.
func (s *Sandbox) Changes(ctx context.Context, req ChangesRequest) ([]Change, error) {
	query := params(
		"from", req.From,
		"to", req.To,
		"command", req.Command,
		"path", req.Path,
		"diffs", strconv.FormatBool(req.Diffs),
		"limit", "1000",
	)
	return list[Change](ctx, s.client, s.path+"/changes", query)
}

// ListSnapshots returns the team's snapshots, oldest first.
func (c *Client) ListSnapshots(ctx context.Context, filter SnapshotFilter) ([]SnapshotInfo, error) {
	return list[SnapshotInfo](ctx, c, "/v1/snapshots", params("sandbox", filter.Sandbox, "reason", filter.Reason))
}

// Snapshot returns the snapshot with the given ID or name.
func (c *Client) Snapshot(ctx context.Context, ref string) (*SnapshotInfo, error) {
	return fetch[SnapshotInfo](ctx, c, get("/v1/snapshots"+segment(ref)))
}

// SnapshotFiles gives read-only access to a snapshot's files, without starting a sandbox.
func (c *Client) SnapshotFiles(ref string) *Files {
	return &Files{client: c, path: "/v1/snapshots" + segment(ref)}
}

// DeleteSnapshot deletes a snapshot. Sandboxes that were created from it keep working.
func (c *Client) DeleteSnapshot(ctx context.Context, ref string) error {
	return c.call(ctx, remove("/v1/snapshots"+segment(ref)), nil)
}
