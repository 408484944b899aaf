package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// fileModel is what the model of undo knows about a path. It has no time for a directory, since an undo leaves the time
// of a directory that stays to the kernel.
type fileModel struct {
	State, Modified string
	// Content is the hash of a regular file, which State has too.
	Content string
	IsDir   bool
}

// treeModel has the files by path. A path that is absent has the zero fileModel.
type treeModel map[string]fileModel

func modelOf(t *testing.T, tree map[string]node) treeModel {
	t.Helper()
	model := treeModel{}
	for key, n := range tree {
		mode, _, _ := strings.Cut(n.Kind, " ")
		modified, rest, _ := strings.Cut(n.Rest, " ")
		file := fileModel{State: n.Kind + " " + rest, IsDir: len(mode) == 5 && mode[0] == '4'}
		if len(mode) == 6 && strings.HasPrefix(mode, "10") {
			file.Content = strings.Fields(n.Kind)[2]
		}
		if !file.IsDir {
			file.Modified = modified
		}
		model[string(must(hex.DecodeString(key))(t))] = file
	}
	return model
}

type stepModel struct {
	id            string
	before, after treeModel
}

// editTree makes random changes in one command, and returns that command's ID and the tree afterwards.
func editTree(t *testing.T, box *paddock.Sandbox, args ...string) (string, treeModel) {
	t.Helper()
	result := run(t, box, paddock.CommandRequest{
		Argv:      append([]string{"python3", "-", "edit"}, args...),
		Stdin:     readLocal(t, "testdata/tree.py"),
		User:      "root",
		MaxOutput: new(16 * paddock.MiB),
	})
	require.True(t, result.OK(), result.Stderr)
	var tree map[string]node
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &tree))
	return result.ID, modelOf(t, tree)
}

func (s stepModel) changed() []string {
	both := maps.Clone(s.before)
	maps.Copy(both, s.after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool {
		return s.before[name] == s.after[name]
	})
}

// conflicts reports whether later work, which has led to the tree now, stands in the way of undoing the step.
func (s stepModel) conflicts(now treeModel) bool {
	for _, name := range s.changed() {
		parent := path.Dir(name)
		parentHasGone := s.before[parent].IsDir && s.after[parent].IsDir && !now[parent].IsDir
		if parentHasGone || now[name].State != s.after[name].State {
			return true
		}
	}
	for name := range now {
		parent := path.Dir(name)
		if s.after[parent].IsDir && !s.before[parent].IsDir && s.after[name].State == "" {
			return true
		}
	}
	return false
}

// undone returns the tree after the undo. It takes from got only the times that the model cannot know: that of a
// file whose content is replaced after later steps, and any at all if later work has set the time of a changed file.
func (s stepModel) undone(now, got treeModel, isLatest bool) treeModel {
	touched := slices.ContainsFunc(s.changed(), func(name string) bool { return now[name] != s.after[name] })
	tree := maps.Clone(now)
	for _, name := range s.changed() {
		delete(tree, name)
		file, existed := s.before[name]
		if !existed {
			continue
		}
		rewritten := file.Content != "" && now[name].Content != "" && file.Content != now[name].Content
		if touched || (rewritten && !isLatest) {
			file.Modified = got[name].Modified
		}
		tree[name] = file
	}
	return tree
}

// The steps are large and make hard links, whose structure must come back too.
func TestUndoingEveryStepInTurnRetracesTheTree(t *testing.T) {
	t.Parallel()
	for seed := range 2 {
		box := newBox(t)
		_, first := editTree(t, box, "start", "0")
		trees := []treeModel{first}
		for i := range 4 {
			_, tree := editTree(t, box, fmt.Sprint(seed, ".", i), "60")
			trees = append(trees, tree)
		}

		var undos []string
		for _, want := range slices.Backward(trees[:len(trees)-1]) {
			undos = append(undos, undo(t, box, "").ID)
			require.Equal(t, want, modelOf(t, describeTree(t, box, false)), "seed %d, undo %d", seed, len(undos))
		}
		for i, want := range trees[1:] {
			undo(t, box, undos[len(undos)-1-i])
			require.Equal(t, want, modelOf(t, describeTree(t, box, false)), "seed %d, redo %d", seed, i)
		}
	}
}

func TestUndoInAnyOrderMatchesAModel(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	random := rand.New(rand.NewPCG(1, 2))
	_, now := editTree(t, box, "start", "40", "--no-links")
	var steps []stepModel
	var latest string
	outcomes := map[string]int{}

	for round := range 60 {
		if len(steps) < 3 || random.IntN(2) == 0 {
			id, after := editTree(t, box, fmt.Sprint(round), "4", "--no-links")
			steps = append(steps, stepModel{id: id, before: now, after: after})
			now = after
			latest = id
			continue
		}

		index := random.IntN(len(steps))
		step := steps[index]
		result, err := box.Undo(t.Context(), paddock.UndoRequest{Command: step.id})
		got := modelOf(t, describeTree(t, box, false))
		if len(step.changed()) == 0 || step.conflicts(now) {
			requireCode(t, "conflict", err)
			require.Equal(t, now, got, "round %d was refused", round)
			outcomes["refused"]++
			continue
		}

		require.NoError(t, err, "round %d", round)
		require.Equal(t, step.undone(now, got, step.id == latest), got, "round %d", round)
		latest = result.ID
		steps[index] = stepModel{id: result.ID, before: now, after: got}
		now = got
		outcomes["undone"]++
	}
	require.Positive(t, outcomes["refused"], outcomes)
	require.Positive(t, outcomes["undone"], outcomes)
}
