package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) verifyAudit(team *string) *cobra.Command {
	var trust audit.Trust
	var checkpoints []string
	cmd := localCommand("verify [FILE]", "Check that an export, or else the server's log, is whole and unchanged", 0, 1, func(ctx context.Context, args []string) (err error) {
		for _, name := range checkpoints {
			signed, err := textfile.Read(name)
			if err != nil {
				return localError("--checkpoint", err)
			}
			trust.Earlier = append(trust.Earlier, signed)
		}
		export, err := openExport(ctx, args, *team)
		if err != nil {
			return err
		}
		defer export.Close()
		if trust.Key, err = trustedKey(ctx, trust.Key); err != nil {
			return err
		}
		// A redirection in Windows writes UTF-16.
		report, err := audit.Verify(transform.NewReader(export, unicode.BOMOverride(transform.Nop)), trust)
		if err != nil {
			return fmt.Errorf("the log does not verify: %w", err)
		}
		if trust.Key == "" {
			fmt.Fprintln(os.Stderr, "paddock: that is by the export's own key, which a forger could replace; pass the server's with --key")
		}
		return a.print(report, fmt.Sprintf("ok: %d events of the team %s, signed by %s", report.Events, printable(report.Team), printable(report.Key)))
	})
	cmd.Long = cmd.Short + ". With FILE, which may be -, it needs no server.\nThe key is that of --key, or else that of the server in use."
	cmd.Example = "  paddock audit export > log.jsonl\n  paddock audit verify log.jsonl --key audit.pub --checkpoint last-week.txt"
	cmd.Flags().StringVar(&trust.Key, "key", "", "the server's public `key`, or a file that holds it")
	cmd.Flags().StringArrayVar(&checkpoints, "checkpoint", nil, "a `file` with an earlier checkpoint, which the log must contain")
	return cmd
}

func openExport(ctx context.Context, args []string, team string) (io.ReadCloser, error) {
	if len(args) == 0 {
		client, err := connect(ctx)
		if err != nil {
			return nil, err
		}
		return client.ExportAudit(ctx, team)
	}
	if args[0] == "-" {
		return os.Stdin, nil
	}
	f, err := os.Open(args[0])
	return f, localError("verify", err)
}

// trustedKey starts no server. It is empty if there is none to know a key from.
func trustedKey(ctx context.Context, given string) (string, error) {
	switch {
	case given != "":
		key, err := textfile.Read(given)
		if err != nil && strings.Contains(given, "+") {
			return given, nil // it is the key itself
		}
		return strings.TrimSpace(key), localError("--key", err)
	case os.Getenv("PADDOCK_URL") != "":
		client, err := paddock.NewClient(paddock.Options{})
		if err != nil {
			return "", err
		}
		checkpoint, err := client.AuditCheckpoint(ctx, "")
		if err != nil {
			return "", fmt.Errorf("%w; to verify with no server, give --key", err)
		}
		return checkpoint.Key, nil
	}
	home, err := paddock.DefaultHome()
	if err != nil {
		return "", nil //nolint:nilerr // no home, so no key
	}
	key, err := textfile.Read(filepath.Join(home, server.AuditKeyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(key), err
}
