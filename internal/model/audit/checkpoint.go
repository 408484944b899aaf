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

// Checkpoint is the root hash of the Merkle tree over the first N events of a team's log. Its signed form follows the
// C2SP tlog-checkpoint specification. It has nothing to do with a sandbox's checkpoint.
type Checkpoint struct {
	Team string
	tlog.Tree
}

// Sign returns the checkpoint as a signed note.
func (c Checkpoint) Sign(signer note.Signer) (string, error) {
	text := fmt.Sprintf("%s/%s\n%d\n%s\n", signer.Name(), c.Team, c.N, c.Hash)
	signed, err := note.Sign(&note.Note{Text: text}, signer)
	if err != nil {
		return "", fmt.Errorf("sign the audit checkpoint: %w", err)
	}
	return string(signed), nil
}

// paddedNewline matches a line break with the white space that copying from a terminal or an email adds around it.
var paddedNewline = regexp.MustCompile(`[ \t\r]*\n[ \t]*`)

// VerifyCheckpoint checks that a note was signed by the given public key, and returns the checkpoint in it.
func VerifyCheckpoint(signed, key string) (Checkpoint, error) {
	verifier, err := note.NewVerifier(strings.TrimSpace(key))
	if err != nil {
		return Checkpoint{}, fmt.Errorf("%.80q is not a public key; use the output of `paddock audit key`", key)
	}
	signed = strings.TrimSpace(signed)
	if signed == "" {
		return Checkpoint{}, errors.New("the checkpoint is empty; use the output of `paddock audit checkpoint`")
	}

	signed = paddedNewline.ReplaceAllString(signed, "\n") + "\n"
	verified, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if _, unverified := errors.AsType[*note.UnverifiedNoteError](err); unverified {
		return Checkpoint{}, fmt.Errorf(
			"the checkpoint is not signed by the key %s; if it is from another server, use that server's key", key)
	}
	if err != nil {
		return Checkpoint{}, fmt.Errorf("the checkpoint has been altered: %w", err)
	}
	return parseCheckpoint(verified.Text, verifier.Name())
}

// parseCheckpoint parses the text that Sign wrote.
func parseCheckpoint(text, signerName string) (Checkpoint, error) {
	lines := strings.Split(text, "\n")
	if len(lines) < 4 {
		return Checkpoint{}, errors.New("the signed note is not a checkpoint")
	}
	size, err := strconv.ParseInt(lines[1], 10, 64)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("parse the checkpoint's size: %w", err)
	}
	hash, err := tlog.ParseHash(lines[2])
	if err != nil {
		return Checkpoint{}, fmt.Errorf("parse the checkpoint's hash: %w", err)
	}
	team := strings.TrimPrefix(lines[0], signerName+"/")
	return Checkpoint{Team: team, Tree: tlog.Tree{N: size, Hash: hash}}, nil
}
