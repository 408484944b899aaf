package clientcmd

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// taskStatuses has the statuses in the order in which their counts are printed.
var taskStatuses = []string{
	paddock.TaskPassed, paddock.TaskFailed, paddock.TaskTimedOut,
	paddock.TaskError, paddock.TaskCancelled, paddock.TaskSkipped,
}

// formatCounts formats counts by status like "3 passed, 1 timed out".
func formatCounts(counts map[string]int) string {
	var parts []string
	for _, status := range taskStatuses {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], humanize(status)))
		}
	}
	return strings.Join(parts, ", ")
}

// batchSummary has the totals of each task, by the task's ID.
type batchSummary map[string]*taskTotals

// taskTotals adds up the results of one task, which has several with --repeat.
type taskTotals struct {
	id     string
	runs   int
	counts map[string]int
	// note is the first error, or the first list of missing outputs.
	note string

	scoredRuns int
	scoreSum   float64
	tokens     int64
	cost       float64
	duration   time.Duration
}

func (s batchSummary) add(result paddock.TaskResult) {
	totals, ok := s[result.ID]
	if !ok {
		totals = &taskTotals{id: result.ID, counts: map[string]int{}}
		s[result.ID] = totals
	}

	totals.runs++
	totals.counts[result.Status]++
	totals.note = cmp.Or(totals.note, result.Error, strings.Join(result.Missing, "; "))
	totals.tokens += result.Tokens.Input + result.Tokens.Output
	totals.cost += result.Cost
	totals.duration += time.Duration(result.Duration)
	if result.Score != nil {
		totals.scoredRuns++
		totals.scoreSum += *result.Score
	}
}

// write prints a table of up to maxRows tasks, and then the batch's totals.
func (s batchSummary) write(w io.Writer, batch *paddock.Batch, maxRows int) error {
	sorted := slices.SortedFunc(maps.Values(s), failuresFirst)
	rows := [][]string{{"TASK", "RESULT", "SCORE", "TIME", "TOKENS", "COST", "NOTE"}}
	for _, totals := range sorted[:min(len(sorted), maxRows)] {
		rows = append(rows, totals.row())
	}
	if err := output.WriteTable(w, rows); err != nil {
		return err
	}

	if len(sorted) > maxRows {
		fmt.Fprintf(w, "… and %d more; see `paddock batch show %s`.\n", len(sorted)-maxRows, batch.ID)
	}
	if batch.Waiting != "" {
		fmt.Fprintln(w, "Some tasks are waiting:", output.Printable(batch.Waiting))
	}
	return output.WriteString(w, fmt.Sprintf("\n%s %s, with %d of %d results: %s. Score %s; tokens %s; cost %s.\n",
		cmp.Or(batch.Name, batch.ID), humanize(batch.State), batch.Done, batch.Total,
		output.Printable(formatCounts(batch.Counts)), scoreOrNone(batch.Score), formatTokens(batch.Tokens),
		output.Money(batch.Cost)))
}

// failuresFirst sorts the tasks that passed every time after the others, and otherwise sorts by ID.
func failuresFirst(a, b *taskTotals) int {
	switch {
	case a.alwaysPassed() == b.alwaysPassed():
		return cmp.Compare(a.id, b.id)
	case a.alwaysPassed():
		return 1
	default:
		return -1
	}
}

func (t *taskTotals) alwaysPassed() bool { return t.counts[paddock.TaskPassed] == t.runs }

func (t *taskTotals) row() []string {
	var meanScore *float64
	if t.scoredRuns > 0 {
		meanScore = new(t.scoreSum / float64(t.scoredRuns))
	}
	meanDuration := (t.duration / time.Duration(t.runs)).Round(100 * time.Millisecond)

	return []string{
		output.Truncate(t.id, 60), formatCounts(t.counts), formatScore(meanScore), meanDuration.String(),
		fmt.Sprint(t.tokens), output.Money(t.cost), output.Truncate(t.note, 80),
	}
}
