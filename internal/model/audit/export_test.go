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

// export makes the lines of a log, with the library's own tree.
func export(t *testing.T, events int) (lines []string, trust Trust) {
	t.Helper()
	private, public, err := note.GenerateKey(rand.Reader, "test")
	require.NoError(t, err)
	signer, err := note.NewSigner(private)
	require.NoError(t, err)
	var stored []tlog.Hash
	read := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	for i := range int64(events) {
		e := New(t.Context(), "team", NetRequest, fmt.Sprint("<語\u2028\xff", i), Details{"duration": 0.000001, "bytes": int64(1) << 40})
		e.Sequence, e.Content = i+1, Content{}.Add("query", []byte("a=1"))
		attachment := must(json.Marshal(must(e.DetachContent())))
		leaf := must(e.Leaf())
		stored = append(stored, must(tlog.StoredHashes(i, leaf, read))...)
		lines = append(lines, string(ExportLine(leaf, attachment)))
	}
	signed := must(Checkpoint{Team: "team", Tree: tlog.Tree{N: int64(events), Hash: must(tlog.TreeHash(int64(events), read))}}.Sign(signer))
	return append(lines, string(must(json.Marshal(NewTrailer(signed, public))))), Trust{Key: public}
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

func TestEveryRemovalMoveAndCutIsFound(t *testing.T) {
	for size := range 18 {
		lines, trust := export(t, size)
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

func TestEveryEditOfAnEventIsFound(t *testing.T) {
	lines, trust := export(t, 3)
	edited := func(line string) error { return verify(slices.Concat(lines[:1], []string{line}, lines[2:]), trust) }
	for i := range len(lines[1]) {
		line := []byte(lines[1])
		line[i] ^= 1
		require.Error(t, edited(string(line)), "%s", line)
	}
	for _, extra := range []string{`"outcome":"ok"`, `"target":"other"`, `"TARGET":"other"`, `"Content":{}`} {
		require.Error(t, edited("{"+extra+","+lines[1][1:]), extra)
	}
	var reformatted map[string]any
	require.NoError(t, json.Unmarshal([]byte(lines[1]), &reformatted))
	require.NoError(t, edited(string(must(json.Marshal(reformatted)))), "another spelling of the same JSON")
}

func TestVersion1StillVerifies(t *testing.T) {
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
		report, err := Verify(bytes.NewReader(slices.Concat(whole[:from], insert, whole[min(from+int(cut), len(whole)):])), Trust{Key: want.Key})
		require.True(t, err != nil || report.Events == want.Events && report.Team == want.Team)
	})
}

func TestContentIsCutBetweenCharacters(t *testing.T) {
	kept := Content{}.Add("out", []byte("ab"+strings.Repeat("語", MaxContent)))
	require.Len(t, kept["out"], MaxContent-2)
}
