package agents

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	noteDir = ".local/state/paddock"
	// tag, with the session's name, marks a harness among the commands.
	tag = "agent:"
)

// note says which conversation a machine has. It is a file in the sandbox, so it goes wherever the harness's own files and memory
// do: through any rewind, fork or recovery. A guest that lies in it misleads only its own agent. It is a stored format: add, but never rename.
type note struct {
	Version int    `json:"version"`
	Turn    string `json:"turn"`
	Harness string `json:"harness"`
	Session string `json:"session"`
	Cwd     string `json:"cwd"`
	// Command is the harness. It can take a turn with the same Settings while its input has exactly Idle bytes.
	Command  string `json:"command"`
	Settings string `json:"settings"`
	Idle     int64  `json:"idle"`
}

func notePath(session string) *guestpb.Transfer {
	return &guestpb.Transfer{Target: &guestpb.Target{Path: []byte("~/" + noteDir + "/sessions/" + session + ".json")}}
}

// readNote returns an empty one if there is none that can be read.
func readNote(ctx context.Context, guest *guestconn.Conn, session string) (n note, err error) {
	file, err := guest.Download(ctx, guestapi.FilePath, notePath(session))
	if errdefs.Is(err, errdefs.FileNotFound, errdefs.PermissionDenied, errdefs.Invalid) {
		return n, nil
	} else if err != nil {
		return n, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 256<<10))
	if json.Unmarshal(content, &n) != nil || len(n.Session)+len(n.Turn)+len(n.Command) > 1024 {
		n = note{}
	}
	return n, err
}

func (n note) write(ctx context.Context, guest *guestconn.Conn, session string) error {
	n.Version = 1
	content, err := json.Marshal(n)
	if err == nil {
		_, err = guest.Upload(ctx, guestapi.FilePath, notePath(session), bytes.NewReader(content), int64(len(content)))
	}
	return err
}

func kill(ctx context.Context, guest *guestconn.Conn, command string, leaderOnly bool) error {
	_, err := guest.Commands.Signal(ctx, &guestpb.SignalRequest{Id: command, Signal: "KILL", LeaderOnly: leaderOnly})
	if errdefs.Is(err, errdefs.CommandNotFound, errdefs.CommandEnded) {
		return nil
	}
	return err
}

// stopStrays kills each harness that is in the middle of a turn which nobody is driving, as in a fork or a recovery from such a moment.
// It would else do over again what has been done.
func (s *Service) stopStrays(ctx context.Context, guest *guestconn.Conn) {
	box := guest.Sandbox
	if some, _ := s.Book.Store.Jobs(ctx, database.JobFilter{Kind: Kind, Lineage: box.Lineage}, database.Page{Limit: 1}); len(some) == 0 {
		return
	}
	_, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (any, error) {
		// In this order, a turn that begins or ends meanwhile is never taken for a stray.
		list, err := guest.Commands.List(ctx, &emptypb.Empty{})
		if err != nil {
			return nil, err
		}
		turns, err := s.Book.List(ctx, database.JobFilter{Sandbox: box.ID, Active: true}, database.Page{})
		for _, command := range list.GetCommands() {
			session, isHarness := strings.CutPrefix(command.GetTag(), tag)
			if err != nil || !isHarness || !command.GetResident() || command.GetExit() != nil ||
				slices.ContainsFunc(turns, func(t *Turn) bool { return t.Progress.Command == command.GetId() && t.Progress.Epoch >= box.Timeline }) {
				continue
			}
			var n note
			if n, err = readNote(ctx, guest, session); err == nil && (n.Command != command.GetId() || command.GetStdinBytes() > n.Idle) {
				err = kill(ctx, guest, command.GetId(), false)
			}
		}
		return nil, err
	})
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot look for an agent that is left in mid-turn", "sandbox", box.ID, "error", err)
	}
}
