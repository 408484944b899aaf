package controltest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/runner"
)

// generationDir has the guest's links to its generations, for as long as its runner exists.
func (g *Guest) generationDir() string { return g.runner.host.generationDir(g.runner.Spec.ID) }

func (h *Host) generationDir(runnerID string) string {
	return filepath.Join(h.home, "guests", runnerID)
}

// AddGeneration gives the guest a generation, which all its later checkpoints have, and returns the generation's name.
func (g *Guest) AddGeneration(content []byte) (name string, err error) {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	name = fmt.Sprintf("generation-%x", id)
	if err := os.MkdirAll(g.generationDir(), 0o700); err != nil {
		return "", err
	}
	return name, os.WriteFile(g.GenerationPath(name), content, 0o600)
}

// GenerationPath returns the path of the guest's link to a generation.
func (g *Guest) GenerationPath(name string) string { return filepath.Join(g.generationDir(), name) }

// generations lists the guest's generations.
func (g *Guest) generations() []string {
	names, _ := runner.ListGenerations(g.generationDir()) // a guest without any has no directory
	return names
}

// linkGenerations links the generations of one directory into another.
func linkGenerations(to, from string) error {
	names, err := runner.ListGenerations(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, name := range names {
		err = errors.Join(err, os.MkdirAll(to, 0o700), os.Link(filepath.Join(from, name), filepath.Join(to, name)))
	}
	return err
}
