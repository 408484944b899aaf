package audit

import (
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Type says what an event records. Types are part of the public API: add types, but never rename them.
type Type string

// The event types. docs/audit.md lists the fields of each. A new type must also be added to allTypes.
const (
	APIRequest Type = "api.request"

	SandboxCreate  Type = "sandbox.create"
	SandboxStart   Type = "sandbox.start"
	SandboxUpdate  Type = "sandbox.update"
	SandboxFail    Type = "sandbox.fail"
	SandboxDelete  Type = "sandbox.delete"
	SandboxPause   Type = "sandbox.pause"
	SandboxResume  Type = "sandbox.resume"
	SandboxRewind  Type = "sandbox.rewind"
	SandboxUndo    Type = "sandbox.undo"
	SandboxRecover Type = "sandbox.recover"

	SnapshotCreate Type = "snapshot.create"
	SnapshotFail   Type = "snapshot.fail"
	SnapshotRead   Type = "snapshot.read"
	SnapshotDelete Type = "snapshot.delete"

	CommandStart  Type = "command.start"
	CommandInput  Type = "command.input"
	CommandSignal Type = "command.signal"
	CommandEnd    Type = "command.end"

	CodeStart   Type = "code.start"
	CodeEnd     Type = "code.end"
	CodeContext Type = "code.context"

	TurnStart      Type = "turn.start"
	TurnHarness    Type = "turn.harness"
	TurnTool       Type = "turn.tool"
	TurnPermission Type = "turn.permission"
	TurnEnd        Type = "turn.end"

	BatchStart  Type = "batch.start"
	BatchResult Type = "batch.result"
	BatchEnd    Type = "batch.end"
	BatchDelete Type = "batch.delete"

	GPURequest Type = "gpu.request"
	GPUAttach  Type = "gpu.attach"
	GPURelease Type = "gpu.release"

	QuotaSet   Type = "quota.set"
	QuotaReach Type = "quota.reach"

	TemplateBuild  Type = "template.build"
	TemplateCreate Type = "template.create"
	TemplateExport Type = "template.export"
	TemplateDelete Type = "template.delete"

	VolumeCreate Type = "volume.create"
	VolumeUpdate Type = "volume.update"
	VolumeRead   Type = "volume.read"
	VolumeWrite  Type = "volume.write"
	VolumeDelete Type = "volume.delete"

	FileRead     Type = "file.read"
	FileWrite    Type = "file.write"
	FileTransfer Type = "file.transfer"
	FileChange   Type = "file.change"

	NetRules    Type = "net.rules"
	NetLookup   Type = "net.lookup"
	NetConnect  Type = "net.connect"
	NetClose    Type = "net.close"
	NetRequest  Type = "net.request"
	NetResponse Type = "net.response"
	NetRefusal  Type = "net.refusal"

	PortOpen    Type = "port.open"
	PortClose   Type = "port.close"
	PortRequest Type = "port.request"

	SecretSet    Type = "secret.set"
	SecretDelete Type = "secret.delete"
	SecretUse    Type = "secret.use"

	KeyCreate     Type = "key.create"
	KeyRevoke     Type = "key.revoke"
	TeamCreate    Type = "team.create"
	TeamUpdate    Type = "team.update"
	TeamDelete    Type = "team.delete"
	WebhookCreate Type = "webhook.create"
	WebhookDelete Type = "webhook.delete"

	SessionLink  Type = "session.link"
	SessionStart Type = "session.start"
	SessionEnd   Type = "session.end"

	// Gap records that some events of a sandbox or a team may have been lost.
	Gap Type = "audit.gap"
)

var allTypes = []Type{
	APIRequest,
	SandboxCreate, SandboxStart, SandboxUpdate, SandboxFail, SandboxDelete,
	SandboxPause, SandboxResume, SandboxRewind, SandboxUndo, SandboxRecover,
	SnapshotCreate, SnapshotFail, SnapshotRead, SnapshotDelete,
	CommandStart, CommandInput, CommandSignal, CommandEnd,
	FileRead, FileWrite, FileTransfer, FileChange,
	CodeStart, CodeEnd, CodeContext,
	TemplateBuild, TemplateCreate, TemplateExport, TemplateDelete,
	TurnStart, TurnHarness, TurnTool, TurnPermission, TurnEnd,
	BatchStart, BatchResult, BatchEnd, BatchDelete,
	GPURequest, GPUAttach, GPURelease,
	QuotaSet, QuotaReach,
	VolumeCreate, VolumeUpdate, VolumeRead, VolumeWrite, VolumeDelete,
	NetRules, NetLookup, NetConnect, NetClose, NetRequest, NetResponse, NetRefusal,
	PortOpen, PortClose, PortRequest,
	SecretSet, SecretDelete, SecretUse,
	KeyCreate, KeyRevoke,
	TeamCreate, TeamUpdate, TeamDelete,
	WebhookCreate, WebhookDelete,
	SessionLink, SessionStart, SessionEnd,
	Gap,
}

// SelectTypes returns the sorted types that match any of the patterns. A pattern is a type, a group such as "net" or
// "net.*", or "*". A pattern that matches nothing is an error.
func SelectTypes(patterns []string) ([]Type, error) {
	var selected []Type
	for _, pattern := range patterns {
		matching := typesMatching(strings.ToLower(strings.TrimSpace(pattern)))
		if len(matching) == 0 {
			return nil, errdefs.New(errdefs.Invalid, "%.40q is not a type of event", pattern).
				WithHint("use *, a group such as net.*, or one of %v", allTypes)
		}
		selected = append(selected, matching...)
	}
	slices.Sort(selected)
	return slices.Compact(selected), nil
}

func typesMatching(pattern string) []Type {
	group := strings.TrimSuffix(pattern, ".*") + "."
	var matching []Type
	for _, t := range allTypes {
		if pattern == "*" || pattern == string(t) || strings.HasPrefix(string(t), group) {
			matching = append(matching, t)
		}
	}
	return matching
}
