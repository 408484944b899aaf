package controltest

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-run/paddock/internal/host/runner"
)

// The files of a fake guest's checkpoint.
const (
	// DiskPart is the stream of the writable layer. LayerFiles reads it.
	DiskPart = "disk"
	// MemoryPart is the text of Guest.SetMemory.
	MemoryPart = "memory"
	// statePart is the key of the checkpoint's liveState in the host.
	statePart = "state"
)

// liveState is the part of a checkpoint that consists of Go values.
type liveState struct {
	commands, cells []savedCommand
	contexts        []*codeContext
	ports           map[uint16]*MemoryServer
}

// savedCommand is a command in a checkpoint. A goroutine cannot be copied, so a command that was running continues only
// in the first guest that is restored after its own guest was paused. In any other guest, such as a fork, the
// command has been killed.
type savedCommand struct{ original, killed *command }

func saveCommands(commands []*command) []savedCommand {
	var saved []savedCommand
	for _, c := range commands {
		saved = append(saved, savedCommand{original: c, killed: c.killedCopy()})
	}
	return saved
}

func (g *Guest) restoreCommands(saved []savedCommand) []*command {
	var commands []*command
	for _, s := range saved {
		c := s.killed
		if s.original.suspended.CompareAndSwap(true, false) {
			c = s.original
			c.guest.Store(g)
		}
		commands = append(commands, c)
	}
	return commands
}

// capture writes the guest's files, and a checkpoint if withMemory is set, into the directory of a capture.
func (g *Guest) capture(id, base string, withMemory bool) error {
	host := g.runner.host
	dir := filepath.Join(host.CaptureDir(), id)
	layer := g.captureLayer(id, base)
	if err := os.WriteFile(filepath.Join(dir, runner.LayerFile), layer, 0o600); err != nil {
		return err
	}
	if !withMemory {
		return nil
	}

	state := g.saveState()
	host.mu.Lock()
	host.checkpoints[id] = state
	host.mu.Unlock()

	dir = filepath.Join(dir, runner.CheckpointDir)
	return errors.Join(
		os.MkdirAll(dir, 0o700),
		linkGenerations(dir, g.generationDir()),
		os.WriteFile(filepath.Join(dir, DiskPart), layer, 0o600),
		os.WriteFile(filepath.Join(dir, MemoryPart), []byte(g.Memory()), 0o600),
		os.WriteFile(filepath.Join(dir, statePart), []byte(id), 0o600),
	)
}

func (g *Guest) saveState() *liveState {
	g.mu.Lock()
	defer g.mu.Unlock()
	return &liveState{
		commands: saveCommands(g.commands),
		cells:    saveCommands(g.cells),
		contexts: slices.Clone(g.contexts),
		ports:    maps.Clone(g.ports),
	}
}

// restore loads the checkpoint in a directory. The guest is then frozen until it is claimed.
func (g *Guest) restore(dir string) error {
	disk, diskErr := os.ReadFile(filepath.Join(dir, DiskPart))
	memory, memoryErr := os.ReadFile(filepath.Join(dir, MemoryPart))
	id, idErr := os.ReadFile(filepath.Join(dir, statePart))
	if err := errors.Join(diskErr, memoryErr, idErr, linkGenerations(g.generationDir(), dir)); err != nil {
		return err
	}
	if err := g.files.apply(bytes.NewReader(disk)); err != nil {
		return err
	}

	host := g.runner.host
	host.mu.Lock()
	state := host.checkpoints[string(id)]
	host.mu.Unlock()

	g.mu.Lock()
	defer g.mu.Unlock()
	g.memory = string(memory)
	g.commands = g.restoreCommands(state.commands)
	g.cells = g.restoreCommands(state.cells)
	g.contexts = slices.Clone(state.contexts)
	g.ports = maps.Clone(state.ports)
	g.frozen.Store(true)
	return nil
}
