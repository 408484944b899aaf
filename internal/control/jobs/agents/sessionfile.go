package agents

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	// stateDir is Paddock's directory in the guest user's home.
	stateDir = ".local/state/paddock"

	sessionFileVersion = 1
	maxSessionFileSize = 256 << 10
	// maxSessionIDsSize limits the total length of the IDs that a turn copies from a session file.
	maxSessionIDsSize = 1024

	// notIdle is the IdleOffset of a harness that is in the middle of a turn.
	notIdle = -1
)

// sessionFile records which conversation a sandbox has for a session. It is a file inside the sandbox, so that it goes
// through every rewind, fork and recovery together with the harness's own files and memory. A guest that tampers with
// it misleads only its own agent.
//
// It is a stored format: a field may be added, but its JSON name must never change.
type sessionFile struct {
	Version int `json:"version"`
	// Turn is the ID of the last turn in the conversation.
	Turn    string `json:"turn"`
	Harness string `json:"harness"`
	// Session is the agent's ID for the conversation.
	Session string `json:"session"`
	Cwd     string `json:"cwd"`
	// Command is the ID of the harness's command. The command can take another turn if that turn has the same
	// SettingsHash, and the command's stdin has received exactly IdleOffset bytes.
	Command      string `json:"command"`
	SettingsHash string `json:"settings"`
	IdleOffset   int64  `json:"idle"`
}

func sessionFileTransfer(session string) *guestpb.Transfer {
	path := "~/" + stateDir + "/sessions/" + session + ".json"
	return &guestpb.Transfer{Target: &guestpb.Target{Path: []byte(path)}, Internal: true}
}

// readSessionFile returns the zero value if the file is missing, inaccessible or malformed.
func readSessionFile(ctx context.Context, guest *guestconn.Conn, session string) (sessionFile, error) {
	body, err := guest.Download(ctx, guestapi.FilePath, sessionFileTransfer(session))
	if errdefs.Is(err, errdefs.FileNotFound, errdefs.PermissionDenied, errdefs.Invalid) {
		return sessionFile{}, nil
	}
	if err != nil {
		return sessionFile{}, err
	}
	defer body.Close()

	content, err := io.ReadAll(io.LimitReader(body, maxSessionFileSize))
	if err != nil {
		return sessionFile{}, fmt.Errorf("read the session file: %w", err)
	}
	return parseSessionFile(content), nil
}

func parseSessionFile(content []byte) sessionFile {
	var file sessionFile
	if json.Unmarshal(content, &file) != nil || len(file.Session)+len(file.Turn)+len(file.Command) > maxSessionIDsSize {
		return sessionFile{}
	}
	return file
}

// writeSessionFile records the turn's conversation and harness in the sandbox.
func (wk *worker) writeSessionFile(ctx context.Context, guest *guestconn.Conn, idleOffset int64) error {
	progress := &wk.turn.Progress
	content, err := json.Marshal(sessionFile{
		Version:      sessionFileVersion,
		Turn:         wk.turn.ID,
		Harness:      wk.harness.Name,
		Session:      progress.Client.Session,
		Cwd:          progress.Cwd,
		Command:      progress.Command,
		SettingsHash: settingsHash(guest.Sandbox, progress),
		IdleOffset:   idleOffset,
	})
	if err != nil {
		return fmt.Errorf("encode the session file: %w", err)
	}

	transfer := sessionFileTransfer(wk.turn.Session)
	body := bytes.NewReader(content)
	if _, err := guest.Upload(ctx, guestapi.FilePath, transfer, body, body.Size()); err != nil {
		return fmt.Errorf("save the session in the sandbox's home directory: %w", err)
	}
	return nil
}
