package audit

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// newExport returns the lines of a valid export. It hashes them with tlog's own tree, to be independent of Verify's.
func newExport(t *testing.T, events int) (lines []string, trust Trust) {
	t.Helper()
	private, public, err := note.GenerateKey(rand.Reader, "test")
	require.NoError(t, err)
	signer, err := note.NewSigner(private)
	require.NoError(t, err)

	var stored []tlog.Hash
	hashReader := tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		var hashes []tlog.Hash
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	for i := range int64(events) {
		// The target and the details have values that JSON encoders write in different ways.
		details := Details{"duration": 0.000001, "bytes": int64(1) << 40}
		event := New(t.Context(), "team", NetRequest, fmt.Sprint("<語\u2028\xff", i), details)
		event.Sequence = i + 1
		event.Content = Content{}.Add("query", []byte("a=1"))

		attachment := must(json.Marshal(must(event.DetachContent())))
		leaf := must(event.Leaf())
		stored = append(stored, must(tlog.StoredHashes(i, leaf, hashReader))...)
		lines = append(lines, string(ExportLine(leaf, attachment)))
	}

	tree := tlog.Tree{N: int64(events), Hash: must(tlog.TreeHash(int64(events), hashReader))}
	signed := must(Checkpoint{Team: "team", Tree: tree}.Sign(signer))
	trailer := must(json.Marshal(NewTrailer(signed, public)))
	return append(lines, string(trailer)), Trust{Key: public}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func verify(lines []string, trust Trust) error {
	_, err := Verify(strings.NewReader(strings.Join(lines, "\n")), trust)
	return err
}

func TestVerifyDetectsTruncatedRemovedRepeatedAndSwappedLines(t *testing.T) {
	sizes := 18
	if testing.Short() {
		sizes = 6
	}
	for size := range sizes {
		lines, trust := newExport(t, size)
		require.NoError(t, verify(lines, trust))
		for i := range lines {
			require.Error(t, verify(lines[:i], trust))
			require.Error(t, verify(slices.Concat(lines[:i], lines[i+1:]), trust))
			require.Error(t, verify(slices.Concat(lines[:i+1], lines[i:]), trust))
			for j := range i {
				moved := slices.Clone(lines)
				moved[i], moved[j] = moved[j], moved[i]
				require.Error(t, verify(moved, trust))
			}
		}
	}
}

func TestVerifyDetectsAnyEditOfAnEvent(t *testing.T) {
	lines, trust := newExport(t, 3)
	verifyWith := func(line string) error {
		return verify(slices.Concat(lines[:1], []string{line}, lines[2:]), trust)
	}
	for i := range len(lines[1]) {
		line := []byte(lines[1])
		line[i] ^= 1
		require.Error(t, verifyWith(string(line)), "%s", line)
	}
	for _, extra := range []string{`"outcome":"ok"`, `"target":"other"`, `"TARGET":"other"`, `"Content":{}`} {
		require.Error(t, verifyWith("{"+extra+","+lines[1][1:]), extra)
	}
	var reformatted map[string]any
	require.NoError(t, json.Unmarshal([]byte(lines[1]), &reformatted))
	require.NoError(t, verifyWith(string(must(json.Marshal(reformatted)))), "equivalent JSON must verify")
}

func TestVerifyAcceptsAStoredVersion1Export(t *testing.T) {
	report, err := Verify(bytes.NewReader(must(os.ReadFile("testdata/version1.jsonl"))), Trust{})
	require.NoError(t, err)
	require.Greater(t, report.Events, int64(10))
	require.Zero(t, report.Erased)
}

func FuzzVerify(f *testing.F) {
	whole := must(os.ReadFile("testdata/version1.jsonl"))
	want := must(Verify(bytes.NewReader(whole), Trust{}))
	f.Add(uint16(100), uint8(1), []byte(" "))
	f.Fuzz(func(t *testing.T, at uint16, cut uint8, insert []byte) {
		from := int(at) % len(whole)
		edited := slices.Concat(whole[:from], insert, whole[min(from+int(cut), len(whole)):])
		report, err := Verify(bytes.NewReader(edited), Trust{Key: want.Key})
		require.True(t, err != nil || report.Events == want.Events && report.Team == want.Team)
	})
}
