//go:build !unit

package forkmodel_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/forkmodel"
	"github.com/paddock-run/paddock/test/harness"
)

// The host's kernel shows that the model is right, and a change behind the model's back shows that it can fail.
func TestTheModelAgreesWithLinux(t *testing.T) {
	dir, err := harness.TempDir()
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	compile := exec.Command("gcc", "-O1", "-Wall", "-Wextra", "-Werror", "-xc", "-o", filepath.Join(dir, "helper"), "-")
	compile.Stdin = strings.NewReader(forkmodel.Helper)
	compiled := harness.Run(compile)
	require.Zero(t, compiled.Status, compiled.Stderr)

	tree := filepath.Join(dir, "tree")
	require.NoError(t, os.Mkdir(tree, 0o700))
	model := forkmodel.New(tree, 0o700)
	random := rand.New(rand.NewPCG(1, 0))
	run := func(add func(*forkmodel.Batch)) error {
		batch := model.Begin(random)
		add(batch)
		helper := exec.Command("./helper", batch.Args(dir)...)
		helper.Dir = dir
		helper.Stdin = strings.NewReader(batch.Input())
		return batch.Verify(harness.Run(helper).Stdout)
	}
	defer func() { require.NoError(t, run((*forkmodel.Batch).Stop)) }()

	require.NoError(t, run((*forkmodel.Batch).Plant))
	require.NoError(t, run((*forkmodel.Batch).Churn))
	for range 20 {
		require.NoError(t, run(func(b *forkmodel.Batch) {
			b.Change(100)
			b.CheckAll()
		}))
		model = model.Copy()
	}

	require.NoError(t, os.WriteFile(filepath.Join(tree, "stray"), nil, 0o644))
	require.ErrorContains(t, run((*forkmodel.Batch).CheckAll), "stray")
}
