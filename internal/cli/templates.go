package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// shortDigest is enough to name a version by.
func shortDigest(digest string) string { return digest[:min(len(digest), 12)] }

func (a *app) templates() *cobra.Command {
	return group("template", "Build and manage templates", a.build(), uploadTemplates(),
		a.command("ls", "List the templates", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "NAME TAGS DIGEST STATE CPUS MEMORY DISK CREATED DESCRIPTION", func(t paddock.Template) []string {
				return []string{t.Name, strings.Join(t.Tags, ","), shortDigest(t.Digest), t.State, fmt.Sprint(t.CPUs), t.Memory.String(), t.Disk.String(), relative(t.CreatedAt), t.Description}
			})(client.ListTemplates(ctx))
		}),
		a.command("tag NAME[:TAG|@DIGEST] NEW-TAG", "Move a tag to a version", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
			t, err := client.TagTemplate(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return a.print(t)
		}),
		a.command("rm NAME[:TAG|@DIGEST]...", "Delete templates, tags or versions; their sandboxes go on working", 1, many, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
			for _, ref := range args {
				err = errors.Join(err, client.DeleteTemplate(ctx, ref))
			}
			return err
		}),
		a.command("export NAME [FILE]", "Write a template as an OCI image archive, to FILE or stdout", 1, 2, exportTemplate),
		a.command("import FILE [NAME[:TAG]]", "Make a template of an exported one, or of any image archive", 1, 2, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
			req := paddock.BuildRequest{Name: append(args, "")[1]}
			if req.Archive, err = uploadImage(ctx, client, args[0]); err != nil {
				return err
			}
			return a.runBuild(ctx, client, req)
		}),
		a.command("builds", "List the recent builds", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "ID TEMPLATE STATE DIGEST STARTED", func(b paddock.Build) []string {
				return []string{b.ID, b.Template, b.State, shortDigest(b.Digest), relative(&b.CreatedAt)}
			})(client.ListBuilds(ctx))
		}),
		a.command("logs BUILD", "Print a build's log, to its end", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			build, err := client.FollowBuild(ctx, args[0], os.Stdout)
			if err == nil && build.Error != nil {
				return build.Error
			}
			return err
		}),
		a.command("prepare NAME...", "Build built-in templates now, and not at their first use", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
			for _, name := range args {
				stop := showBuild(ctx, client, name)
				t, err := client.PrepareTemplate(ctx, name)
				stop()
				if err != nil {
					return err
				} else if err := a.print(t); err != nil {
					return err
				}
			}
			return nil
		}),
	)
}

func exportTemplate(ctx context.Context, client *paddock.Client, args []string) error {
	file := append(args, "-")[1]
	if file == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return usagef("an archive is not for a terminal; name a file")
	}
	stop := showBuild(ctx, client, args[0])
	body, err := client.ExportTemplate(ctx, args[0])
	stop()
	if err != nil {
		return err
	}
	defer body.Close()
	if file == "-" {
		_, err = io.Copy(os.Stdout, body)
		return err
	}
	if !archive.IsStream(file) {
		// A signal cuts the body off, so that the partial file is removed.
		interrupted, release := interruptible(ctx)
		defer release()
		context.AfterFunc(interrupted, func() { _ = body.Close() })
		ctx = interrupted
	}
	err = archive.Save(file, body, 0o644, false)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// uploadImage sends an archive, a folder that is an OCI layout, or with - stdin.
func uploadImage(ctx context.Context, client *paddock.Client, name string) (string, error) {
	f := os.Stdin
	if name != "-" {
		var err error
		if f, err = os.Open(name); err != nil {
			return "", localError("the image", err)
		}
		defer f.Close()
	}
	again := false
	return client.Upload(ctx, func(w io.Writer) error {
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return archive.Pack(w, name)
		} else if _, err := f.Seek(0, io.SeekStart); err != nil && again {
			return errors.New("the connection broke, and a pipe cannot be read again; name a file")
		}
		again = true
		_, err := io.Copy(w, f)
		return err
	})
}
