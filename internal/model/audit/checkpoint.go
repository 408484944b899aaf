package audit

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// Checkpoint commits to the first N events of a team's log. Signed, it is a C2SP tlog-checkpoint.
type Checkpoint struct {
	Team string
	tlog.Tree
}

// Sign returns the checkpoint as a signed note.
func (c Checkpoint) Sign(signer note.Signer) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s/%s\n%d\n%s\n", signer.Name(), c.Team, c.N, c.Hash)}, signer)
	return string(signed), err
}

// padding is what a copy from a terminal or a mail adds to the ends of lines.
var padding = regexp.MustCompile(`[ \t\r]*\n[ \t]*`)

// VerifyCheckpoint reads a signed note, and fails unless the public key signed it.
func VerifyCheckpoint(signed, key string) (c Checkpoint, err error) {
	verifier, err := note.NewVerifier(strings.TrimSpace(key))
	if err != nil {
		return c, fmt.Errorf("%.80q is not a public key; give what `paddock audit key` prints", key)
	}
	signed = strings.TrimSpace(signed)
	if signed == "" {
		return c, errors.New("the checkpoint is empty; give what `paddock audit checkpoint` prints")
	}
	opened, err := note.Open([]byte(padding.ReplaceAllString(signed, "\n")+"\n"), note.VerifierList(verifier))
	if _, unverified := errors.AsType[*note.UnverifiedNoteError](err); unverified {
		return c, fmt.Errorf("the checkpoint is not signed by the key %s; if it is from another server, give that server's key", key)
	} else if err != nil {
		return c, fmt.Errorf("the checkpoint has been altered: %w", err)
	}
	lines := strings.Split(opened.Text, "\n")
	if len(lines) < 4 {
		return c, errors.New("the signed note is not a checkpoint")
	}
	c.Team = strings.TrimPrefix(lines[0], verifier.Name()+"/")
	if c.N, err = strconv.ParseInt(lines[1], 10, 64); err == nil {
		c.Hash, err = tlog.ParseHash(lines[2])
	}
	return c, err
}
