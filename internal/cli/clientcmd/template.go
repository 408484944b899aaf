package clientcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/buildsource"
	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

func newTemplateCommand(out *output.Printer) *cobra.Command {
	group := &cobra.Command{
		Use:   "template",
		Short: "Build and manage the templates that sandboxes start from",
	}
	return cmdline.Group(group,
		newTemplateBuildCommand(out),
		newTemplateListCommand(out),
		newTemplateTagCommand(out),
		newTemplateRemoveCommand(),
		newTemplateExportCommand(),
		newTemplateImportCommand(out),
		newTemplateBuildsCommand(out),
		newTemplateLogsCommand(),
		newTemplatePrepareCommand(out),
	)
}

func newTemplateListCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List templates",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			templates, err := client.ListTemplates(ctx)
			if err != nil {
				return err
			}
			return output.List(out, templates, "NAME TAGS DIGEST STATE CPUS MEMORY DISK CREATED DESCRIPTION", templateRow)
		}),
	}
}

func templateRow(template paddock.Template) []string {
	return []string{
		template.Name, strings.Join(template.Tags, ","), shortDigest(template.Digest), template.State,
		fmt.Sprint(template.CPUs), template.Memory.String(), template.Disk.String(),
		output.RelativeTime(template.CreatedAt), template.Description,
	}
}

// shortDigest returns a prefix that is long enough to use in NAME@DIGEST.
func shortDigest(digest string) string { return digest[:min(len(digest), 12)] }

func newTemplateTagCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "tag NAME[:TAG|@DIGEST] NEW-TAG",
		Short:   "Point a tag at a version of a template",
		Example: "  paddock template tag app:latest stable",
		Args:    cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			template, err := client.TagTemplate(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return out.Result(template)
		}),
	}
}

func newTemplateRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME[:TAG|@DIGEST]...",
		Short: "Delete templates, tags or versions",
		Long:  "Delete templates, tags or versions. Sandboxes that were created from them keep working.",
		Args:  cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			var errs []error
			for _, ref := range args {
				errs = append(errs, client.DeleteTemplate(ctx, ref))
			}
			return errors.Join(errs...)
		}),
	}
}

func newTemplateExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export NAME [FILE]",
		Short: "Export a template as an OCI image archive, to FILE or stdout",
		Args:  cmdline.Between(1, 2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return exportTemplate(ctx, client, args[0], cmdline.ArgOr(args, 1, "-"))
		}),
	}
}

func exportTemplate(ctx context.Context, client *paddock.Client, name, file string) error {
	if file == "-" && output.IsTerminal(os.Stdout) {
		return exit.Usagef("refusing to write an archive to a terminal; give a FILE or redirect stdout")
	}

	stopProgress := output.ShowTemplateBuild(ctx, client, cmp.Or(name, image.Default))
	body, err := client.ExportTemplate(ctx, name)
	stopProgress()
	if err != nil {
		return err
	}
	defer body.Close()

	if file == "-" {
		return output.CopyToStdout(body)
	}
	if !archive.IsStream(file) {
		// A signal closes the body, which makes Save fail and remove the partial file.
		var stop func()
		ctx, stop = exit.Interruptible(ctx)
		defer stop()
		context.AfterFunc(ctx, func() { _ = body.Close() })
	}
	err = archive.Save(file, body, 0o644, false)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func newTemplateImportCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "import FILE [NAME[:TAG]]",
		Short:   "Create a template from an exported template or any image archive",
		Example: "  docker save app | paddock template import - app",
		Args:    cmdline.Between(1, 2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			uploadID, err := buildsource.UploadImage(ctx, client, args[0])
			if err != nil {
				return err
			}
			return runBuild(ctx, client, out, paddock.BuildRequest{Name: cmdline.ArgOr(args, 1, ""), Archive: uploadID})
		}),
	}
}

func newTemplateBuildsCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "builds",
		Short: "List recent builds",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			builds, err := client.ListBuilds(ctx)
			if err != nil {
				return err
			}
			return output.List(out, builds, "ID TEMPLATE STATE DIGEST STARTED", buildRow)
		}),
	}
}

func buildRow(build paddock.Build) []string {
	return []string{
		build.ID, build.Template, build.State, shortDigest(build.Digest), output.RelativeTime(&build.CreatedAt),
	}
}

func newTemplateLogsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logs BUILD",
		Short: "Print a build's log, following it until the build finishes",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			_, err := followBuild(ctx, client, args[0], os.Stdout)
			return err
		}),
	}
}

func newTemplatePrepareCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "prepare NAME...",
		Short:   "Build built-in templates now instead of at their first use",
		Example: "  paddock template prepare base code",
		Args:    cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			for _, name := range args {
				stopProgress := output.ShowTemplateBuild(ctx, client, cmp.Or(name, image.Default))
				template, err := client.PrepareTemplate(ctx, name)
				stopProgress()
				if err != nil {
					return err
				}
				if err := out.Result(template); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}
