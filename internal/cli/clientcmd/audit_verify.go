package clientcmd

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

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/localserver"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type verifyFlags struct {
	key             string
	checkpointFiles []string
}

func (g *auditGroup) newVerifyCommand() *cobra.Command {
	var options verifyFlags
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check that an audit log is complete and unchanged",
		Long: `Check that an audit log is complete and unchanged. FILE is an export, or - for stdin, and needs no
server. With no FILE, the server's current log is checked.

Signatures are checked against --key, or by default against the key of the server in use.`,
		Example: `  paddock audit export > log.jsonl
  paddock audit verify log.jsonl --key audit.pub --checkpoint last-week.txt`,
		Args: cmdline.Between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.verify(cmd.Context(), args, options)
		},
	}
	cmd.Flags().StringVar(&options.key, "key", "", "the server's public `key`, or a file that holds it")
	cmd.Flags().StringArrayVar(&options.checkpointFiles, "checkpoint", nil,
		"a `file` with an earlier checkpoint that the log must match")
	return cmd
}

func (g *auditGroup) verify(ctx context.Context, args []string, options verifyFlags) error {
	var trust audit.Trust
	for _, name := range options.checkpointFiles {
		checkpoint, err := textfile.Read(name)
		if err != nil {
			return cmdline.LocalPathError("--checkpoint", err)
		}
		trust.Earlier = append(trust.Earlier, checkpoint)
	}

	// The export is opened first, because that may start this machine's server, which writes the key's file.
	export, err := g.openExport(ctx, args)
	if err != nil {
		return err
	}
	defer export.Close()
	trust.Key, err = trustedKey(ctx, options.key)
	if err != nil {
		return err
	}

	// Redirecting the export to a file in Windows PowerShell turns it into UTF-16.
	report, err := audit.Verify(transform.NewReader(export, unicode.BOMOverride(transform.Nop)), trust)
	if err != nil {
		return fmt.Errorf("the log does not verify: %w", err)
	}
	if trust.Key == "" {
		fmt.Fprintln(os.Stderr, "paddock: the log was checked against its own key, which a forger could replace; "+
			"pass the server's with --key")
	}
	return g.out.Result(report, fmt.Sprintf("ok: %d events of the team %s, signed by %s",
		report.Events, output.Printable(report.Team), output.Printable(report.Key)))
}

func (g *auditGroup) openExport(ctx context.Context, args []string) (io.ReadCloser, error) {
	if len(args) == 0 {
		client, err := localserver.Connect(ctx)
		if err != nil {
			return nil, err
		}
		return client.ExportAudit(ctx, g.team)
	}
	if args[0] == "-" {
		return os.Stdin, nil
	}

	file, err := os.Open(args[0])
	if err != nil {
		return nil, cmdline.LocalPathError("verify", err)
	}
	return file, nil
}

// trustedKey returns the key to verify with, or "" if none is known. It starts no server.
func trustedKey(ctx context.Context, flagValue string) (string, error) {
	if flagValue != "" {
		return keyFromFlag(flagValue)
	}
	if os.Getenv("PADDOCK_URL") != "" {
		return keyFromServer(ctx)
	}
	return keyFromHome()
}

func keyFromFlag(value string) (string, error) {
	key, err := textfile.Read(value)
	if err != nil && strings.Contains(value, "+") {
		return value, nil // a key has the form NAME+HASH+DATA, so the value is the key itself
	}
	return strings.TrimSpace(key), cmdline.LocalPathError("--key", err)
}

func keyFromServer(ctx context.Context) (string, error) {
	client, err := paddock.NewClient(paddock.Options{})
	if err != nil {
		return "", err
	}
	checkpoint, err := client.AuditCheckpoint(ctx, "")
	if err != nil {
		return "", fmt.Errorf("%w; to verify without a server, give --key", err)
	}
	return checkpoint.Key, nil
}

func keyFromHome() (string, error) {
	home, err := paddock.DefaultHome()
	if err != nil {
		return "", nil //nolint:nilerr // without a home directory there is no key to find
	}
	key, err := textfile.Read(filepath.Join(home, server.AuditKeyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(key), err
}
