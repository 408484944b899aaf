package servercmd

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/cli/settings"
	"github.com/paddock-run/paddock/internal/ops/doctor"
)

func newDoctorCommand(out *output.Printer, version string) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can run sandboxes",
		Long: `Check that this machine can run sandboxes, and print a fix for each problem. The checks boot a
real guest, but start no server. The exit status is 1 if a check fails; warnings do not count.`,
		Args: cmdline.Exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := settings.Load()
			if err != nil {
				return err
			}
			config.Version = version
			slog.SetLogLoggerLevel(slog.LevelError)

			findings := doctor.Examine(cmd.Context(), config)
			if err := out.Result(findings, formatFindings(findings)...); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Fail }) {
				return exit.Failure
			}
			return nil
		},
	}
}

func formatFindings(findings []doctor.Finding) []string {
	// Further lines of a finding are indented to its third column.
	indent := strings.Repeat(" ", 18)

	var lines []string
	for _, finding := range findings {
		detail := strings.ReplaceAll(finding.Detail, "\n", "\n"+indent)
		lines = append(lines, fmt.Sprintf("%-4s  %-10s  %s", finding.Status, finding.Check, detail))
		if finding.Fix != "" {
			lines = append(lines, indent+"fix: "+finding.Fix)
		}
	}
	return lines
}
