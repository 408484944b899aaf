package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// money has more places for what would else look like nothing.
func money(amount float64) string {
	if amount != 0 && math.Abs(amount) < 1 {
		return strconv.FormatFloat(amount, 'f', 4, 64)
	}
	return strconv.FormatFloat(amount, 'f', 2, 64)
}

// moneyFlag is an amount in the currency of the operator's prices.
type moneyFlag struct{ value *float64 }

func (m moneyFlag) Set(text string) (err error) {
	if *m.value, err = strconv.ParseFloat(strings.Trim(text, "$€£ "), 64); err != nil || !(*m.value >= 0) || math.IsInf(*m.value, 0) {
		return fmt.Errorf("%q is not an amount; write it like 2.50", text)
	}
	return nil
}

func (moneyFlag) Type() string { return "amount" }

func (m moneyFlag) String() string {
	return strings.TrimPrefix(strconv.FormatFloat(*m.value, 'f', -1, 64), "0")
}

func (a *app) usage() *cobra.Command {
	var q paddock.UsageQuery
	var asCSV bool
	cmd := a.command("usage [ID]", "Show what sandboxes have used, and its cost", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		q.Sandbox = append(args, "")[0]
		report, err := client.Metered(ctx, q)
		if err != nil {
			return err
		} else if asCSV {
			return writeUsageCSV(q.By, report.Items)
		}
		header, _ := groupCells(q.By, paddock.Metered{})
		rows := [][]string{append(strings.Fields(strings.ToUpper(strings.Join(header, " "))), "TIME", "CPU", "MEMORY", "STORAGE", "GPU", "EGRESS", "IN", "OUT", "COST")}
		for _, item := range report.Items {
			_, cells := groupCells(q.By, item)
			rows = append(rows, append(cells, amountCells(item)...))
		}
		total := append([]string{"total"}, slices.Repeat([]string{" "}, max(len(header)-1, 0))...)
		if len(report.Prices) == 0 && !a.json {
			defer fmt.Fprintln(os.Stderr, "The server has no prices. The operator sets them with `paddock serve --price`.")
		}
		return a.printTable(report, append(rows, append(total, amountCells(report.Total)...)))
	})
	cmd.Long = cmd.Short + ". CPU and memory are what a sandbox had while it ran, and IN and OUT are models' tokens."
	cmd.Example = "  paddock usage --since 7d --by key,model\n  paddock usage --team '*' --by team,day --csv > usage.csv"
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&q.By, "by", []string{"sandbox"}, "the `groups`: any of team, key, sandbox, model, day and hour")
	flags.Func("since", "from the hour of this `time` on: 2026-01-31, 2026-01-31T09:00:00Z, or 7d for that long ago", timeFlag(&q.Since))
	flags.Func("until", "only the hours that began before this `time`", timeFlag(&q.Until))
	flags.StringVar(&q.Key, "key", "", "only that of the key with this `ID`")
	flags.StringVar(&q.Team, "team", "", "that of another `team`, or * for all, which takes an operator")
	flags.BoolVar(&asCSV, "csv", false, "print CSV, with exact figures")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if asCSV && a.json {
			return usagef("give --csv or --json, and not both")
		} else if len(q.By) == 0 {
			return usagef("--by is empty")
		}
		return nil
	}
	return cmd
}

func groupCells(by []string, m paddock.Metered) (header, cells []string) {
	start := cmp.Or(m.Start, &time.Time{}).UTC()
	for _, group := range by {
		values := map[string][]string{
			"team": {m.Team, m.TeamName}, "key": {m.Key, m.KeyName}, "sandbox": {m.Sandbox, m.SandboxName}, "model": {m.Model},
			"day": {start.Format(time.DateOnly)}, "hour": {start.Format(time.RFC3339)},
		}[group]
		header = append(header, []string{group, group + "_name"}[:len(values)]...)
		cells = append(cells, values...)
	}
	return header, cells
}

func amountCells(m paddock.Metered) []string {
	span := func(seconds float64) string {
		return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
	}
	held := func(gibSeconds float64) string { return fmt.Sprintf("%.3f GiB·h", gibSeconds/3600) }
	return []string{
		span(m.Seconds), span(m.CPUSeconds), held(m.MemorySeconds), held(m.StorageSeconds), span(m.GPUSeconds), paddock.Size(m.EgressBytes).String(),
		fmt.Sprint(m.Tokens.Input), fmt.Sprint(m.Tokens.Output), money(m.Cost),
	}
}

// asText keeps a spreadsheet from taking a cell for a formula, a number or a date.
func asText(cell string) string {
	if trimmed := strings.TrimSpace(cell); cell != "" && (trimmed != cell || strings.ContainsRune("=+-@'.0123456789＝＋－＠", []rune(cell)[0]) ||
		strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false")) {
		return "'" + cell
	}
	return cell
}

func writeUsageCSV(by []string, items []paddock.Metered) error {
	header, _ := groupCells(by, paddock.Metered{})
	rows := [][]string{append(header, "seconds", "cpu_seconds", "memory_gib_seconds", "storage_gib_seconds", "gpu_seconds", "egress_bytes", "input_tokens", "cached_tokens", "output_tokens", "cost")}
	for _, m := range items {
		_, cells := groupCells(by, m)
		for i := range cells {
			if header[i] != "day" && header[i] != "hour" {
				// A spreadsheet that splits at semicolons must not find a cell within it either.
				cells[i] = asText(strings.NewReplacer(";", ";'", "\t", " ").Replace(cells[i]))
			}
		}
		for _, n := range []float64{m.Seconds, m.CPUSeconds, m.MemorySeconds, m.StorageSeconds, m.GPUSeconds,
			float64(m.EgressBytes), float64(m.Tokens.Input), float64(m.Tokens.Cached), float64(m.Tokens.Output), m.Cost} {
			cells = append(cells, strconv.FormatFloat(math.Round(n*1e9)/1e9, 'f', -1, 64))
		}
		rows = append(rows, cells)
	}
	return csv.NewWriter(os.Stdout).WriteAll(rows)
}
