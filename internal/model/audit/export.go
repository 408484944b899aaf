package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// An export is JSON lines: every event of a log in order, and last a Trailer.

// maxLine is far above any event.
const maxLine = 8 << 20

// trailerType is no event's type.
const trailerType = "checkpoint"

// Trailer ends an export.
type Trailer struct {
	Version    int    `json:"v"`
	Type       string `json:"type"`
	Checkpoint string `json:"checkpoint"`
	// Key is the public key that signed it, which proves nothing until it is compared with one held elsewhere.
	Key string `json:"key"`
}

// NewTrailer returns the last line of an export.
func NewTrailer(checkpoint, key string) Trailer {
	return Trailer{Version: FormatVersion, Type: trailerType, Checkpoint: checkpoint, Key: key}
}

// ExportLine returns a stored leaf with its attachment, which is JSON or nil, as one object.
func ExportLine(leaf, attachment []byte) []byte {
	if len(attachment) <= len("{}") {
		return leaf
	}
	return slices.Concat(leaf[:len(leaf)-1], []byte(","), attachment[1:])
}

// Trust is what an export is checked against.
type Trust struct {
	// Key is the server's public key. If it is empty, the export's own is believed.
	Key string
	// Earlier are signed checkpoints that the export must contain.
	Earlier []string
}

// Report describes an export that is whole.
type Report struct {
	Team   string `json:"team"`
	Events int64  `json:"events"`
	// Erased counts the events that had content, which the export lacks.
	Erased int64  `json:"content_erased"`
	Key    string `json:"key"`
}

// Verify reads an export, in little memory. It fails if an event was changed,
// removed, added or moved, or if the export stops short of a checkpoint.
func Verify(export io.Reader, trust Trust) (Report, error) {
	v := verifier{trust: trust}
	if len(trust.Earlier) > 0 && trust.Key == "" {
		return v.report, errors.New("an earlier checkpoint can be believed only under a key; give the key too")
	}
	for _, signed := range trust.Earlier {
		checkpoint, err := VerifyCheckpoint(signed, trust.Key)
		if err != nil {
			return v.report, err
		}
		v.earlier = append(v.earlier, checkpoint)
	}
	lines := bufio.NewScanner(export)
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := v.read(line); err != nil {
				return v.report, fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return v.report, err
	}
	if !v.ended {
		return v.report, fmt.Errorf("the export stops after event %d, with no checkpoint: its end has been cut off", v.report.Events)
	}
	return v.report, nil
}

type verifier struct {
	trust   Trust
	earlier []Checkpoint
	report  Report
	// peaks are the roots of the complete subtrees, largest first.
	peaks []tlog.Hash
	ended bool
}

func (v *verifier) read(line []byte) error {
	var fields map[string]jsontext.Value
	var head struct {
		Trailer
		Sequence    int64  `json:"sequence"`
		ContentHash string `json:"content_hash"`
		Salt        string `json:"content_salt"`
	}
	// Canonical form refuses a repeated name, which readers would not agree on.
	value := jsontext.Value(line).Clone()
	if err := cmp.Or(value.Canonicalize(), json.Unmarshal(value, &fields), json.Unmarshal(value, &head)); err != nil {
		return fmt.Errorf("it is not a line of `paddock audit export`: %w", err)
	}
	switch {
	case v.ended:
		return errors.New("it comes after the checkpoint, so nothing vouches for it")
	case head.Version > FormatVersion:
		return fmt.Errorf("its format is version %d, and this release reads %d; use a later release", head.Version, FormatVersion)
	case head.Type == trailerType:
		return v.end(head.Trailer)
	case head.Sequence != v.report.Events+1:
		return fmt.Errorf("it is event %d, where event %d belongs: events have been removed, added or moved", head.Sequence, v.report.Events+1)
	}
	if content, ok := fields["content"]; ok && hashContent(head.Salt, content) != head.ContentHash {
		return fmt.Errorf("the content of event %d has been changed", head.Sequence)
	} else if !ok && head.ContentHash != "" {
		v.report.Erased++
	}
	delete(fields, "content")
	delete(fields, "content_salt")
	leaf, err := canonical(fields)
	if err != nil {
		return err
	}
	v.add(tlog.RecordHash(leaf))
	for _, checkpoint := range v.earlier {
		if checkpoint.N == v.report.Events && checkpoint.Hash != v.root() {
			return fmt.Errorf("the first %d events are not those of the earlier checkpoint: the log has been rewritten", checkpoint.N)
		}
	}
	return nil
}

func (v *verifier) add(hash tlog.Hash) {
	for n := v.report.Events; n%2 == 1; n /= 2 {
		last := len(v.peaks) - 1
		hash = tlog.NodeHash(v.peaks[last], hash)
		v.peaks = v.peaks[:last]
	}
	v.peaks = append(v.peaks, hash)
	v.report.Events++
}

func (v *verifier) root() tlog.Hash {
	if len(v.peaks) == 0 {
		empty, _ := tlog.TreeHash(0, nil) // it reads nothing
		return empty
	}
	hash := v.peaks[len(v.peaks)-1]
	for _, peak := range slices.Backward(v.peaks[:len(v.peaks)-1]) {
		hash = tlog.NodeHash(peak, hash)
	}
	return hash
}

func (v *verifier) end(trailer Trailer) error {
	v.ended = true
	v.report.Key = cmp.Or(v.trust.Key, trailer.Key)
	last, err := VerifyCheckpoint(trailer.Checkpoint, v.report.Key)
	if err != nil {
		return err
	}
	v.report.Team = last.Team
	for _, checkpoint := range append(v.earlier, last) {
		if checkpoint.N > v.report.Events {
			return fmt.Errorf("a checkpoint covers %d events, and the export has %d: its last events have been removed", checkpoint.N, v.report.Events)
		}
	}
	if last.N != v.report.Events || last.Hash != v.root() {
		return errors.New("the events are not those that the checkpoint signs: at least one has been changed or added")
	}
	return nil
}
