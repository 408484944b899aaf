package clientcmd

import (
	"context"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newUsageCommand(out *output.Printer) *cobra.Command {
	var query paddock.UsageQuery
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "usage [ID]",
		Short: "Show resource usage and its cost",
		Long: `Show resource usage and its cost, for all sandboxes or for one.

CPU and MEMORY count what was allocated to a sandbox while it ran. IN and OUT are model tokens.`,
		Example: `  paddock usage --since 7d --by key,model
  paddock usage --team '*' --by team,day --csv > usage.csv`,
		Args: cmdline.Between(0, 1),
		PreRunE: func(*cobra.Command, []string) error {
			if asCSV && out.JSON {
				return exit.Usagef("give --csv or --json, but not both")
			}
			if len(query.By) == 0 {
				return exit.Usagef("--by is empty; name at least one group")
			}
			return nil
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			query.Sandbox = cmdline.ArgOr(args, 0, "")
			report, err := client.Metered(ctx, query)
			if err != nil {
				return err
			}
			if asCSV {
				return writeUsageCSV(query.By, report.Items)
			}

			err = out.Table(report, usageTable(query.By, report.Items, report.Total))
			if len(report.Prices) == 0 {
				out.Notef("The server has no prices. Its operator can set them with `paddock serve --price`.")
			}
			return err
		}),
	}

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&query.By, "by", []string{"sandbox"},
		"the `groups` to total by: any of team, key, sandbox, model, day and hour")
	flags.Func("since",
		"start at the hour that contains this `time`: 2026-01-31, 2026-01-31T09:00:00Z, or 7d for that long ago",
		cmdline.Time(&query.Since))
	flags.Func("until", "include only the hours that began before this `time`", cmdline.Time(&query.Until))
	flags.StringVar(&query.Key, "key", "", "show only the usage of the API key with this `ID`")
	flags.StringVar(&query.Team, "team", "",
		"show another `team`'s usage, or * for every team's; needs the operator scope")
	flags.BoolVar(&asCSV, "csv", false, "print CSV, with exact figures")
	return cmd
}

// groupColumns returns the names of the columns that identify a row of a report with these groups.
func groupColumns(groups []string) []string {
	var columns []string
	for _, group := range groups {
		switch group {
		case "team", "key", "sandbox":
			columns = append(columns, group, group+"_name")
		case "model", "day", "hour":
			columns = append(columns, group)
		}
	}
	return columns
}

// groupCells returns an item's values for columns from groupColumns.
func groupCells(columns []string, item paddock.Metered) []string {
	var start time.Time
	if item.Start != nil {
		start = item.Start.UTC()
	}
	values := map[string]string{
		"team":         item.Team,
		"team_name":    item.TeamName,
		"key":          item.Key,
		"key_name":     item.KeyName,
		"sandbox":      item.Sandbox,
		"sandbox_name": item.SandboxName,
		"model":        item.Model,
		"day":          start.Format(time.DateOnly),
		"hour":         start.Format(time.RFC3339),
	}

	cells := make([]string, len(columns))
	for i, column := range columns {
		cells[i] = values[column]
	}
	return cells
}

func usageTable(groups []string, items []paddock.Metered, total paddock.Metered) [][]string {
	columns := groupColumns(groups)
	var header []string
	for _, column := range columns {
		header = append(header, strings.ToUpper(column))
	}
	header = append(header, "TIME", "CPU", "MEMORY", "STORAGE", "GPU", "EGRESS", "IN", "OUT", "COST")

	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, append(groupCells(columns, item), usageCells(item)...))
	}

	blanks := slices.Repeat([]string{" "}, max(len(columns)-1, 0))
	return append(rows, slices.Concat([]string{"total"}, blanks, usageCells(total)))
}

func usageCells(item paddock.Metered) []string {
	return []string{
		formatSeconds(item.Seconds), formatSeconds(item.CPUSeconds),
		formatGiBHours(item.MemorySeconds), formatGiBHours(item.StorageSeconds),
		formatSeconds(item.GPUSeconds), paddock.Size(item.EgressBytes).String(),
		fmt.Sprint(item.Tokens.Input), fmt.Sprint(item.Tokens.Output), output.Money(item.Cost),
	}
}

func formatSeconds(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
}

func formatGiBHours(gibSeconds float64) string { return fmt.Sprintf("%.3f GiB·h", gibSeconds/3600) }

func writeUsageCSV(groups []string, items []paddock.Metered) error {
	columns := groupColumns(groups)
	rows := [][]string{slices.Concat(columns, []string{
		"seconds", "cpu_seconds", "memory_gib_seconds", "storage_gib_seconds", "gpu_seconds",
		"egress_bytes", "input_tokens", "cached_tokens", "output_tokens", "cost",
	})}

	for _, item := range items {
		cells := groupCells(columns, item)
		for i, column := range columns {
			if column != "day" && column != "hour" {
				cells[i] = escapeForSpreadsheet(cells[i])
			}
		}

		amounts := []float64{
			item.Seconds, item.CPUSeconds, item.MemorySeconds, item.StorageSeconds, item.GPUSeconds,
			float64(item.EgressBytes), float64(item.Tokens.Input), float64(item.Tokens.Cached), float64(item.Tokens.Output),
			item.Cost,
		}
		for _, amount := range amounts {
			rounded := math.Round(amount*1e9) / 1e9 // hides the error of adding up floats
			cells = append(cells, strconv.FormatFloat(rounded, 'f', -1, 64))
		}
		rows = append(rows, cells)
	}
	if err := csv.NewWriter(os.Stdout).WriteAll(rows); err != nil {
		return fmt.Errorf("print the CSV: %w", err)
	}
	return nil
}

// escapeForSpreadsheet keeps a spreadsheet from reading a name as a formula, a number, a date or a truth value.
func escapeForSpreadsheet(text string) string {
	if text == "" {
		return ""
	}

	// Some spreadsheets also split cells at semicolons and tabs, so what follows those must be harmless too.
	text = strings.NewReplacer(";", ";'", "\t", " ").Replace(text)

	first, _ := utf8.DecodeRuneInString(text)
	isPadded := strings.TrimSpace(text) != text
	isTruthValue := strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	if isPadded || isTruthValue || strings.ContainsRune("=+-@'.0123456789＝＋－＠", first) {
		return "'" + text
	}
	return text
}
