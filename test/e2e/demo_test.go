package e2e

import (
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	demo := func(args ...string) harness.Result {
		command := u.Command(args...)
		command.Path = filepath.Join(harness.Root(), "examples", "sales-report", "run.sh")
		return harness.Run(command)
	}
	report := func(args ...string) string {
		result := demo(args...)
		require.Zero(t, result.Status, result.Stderr)
		return strings.Join(strings.Fields(readLocal(t, filepath.Join(u.Dir, "report.md"))), " ")
	}
	require.Contains(t, report(), "| North | 12 | 13,547.50 |")
	for _, chart := range []string{"by-region.png", "by-month.png"} {
		require.NoError(t, errOf(png.Decode(strings.NewReader(readLocal(t, filepath.Join(u.Dir, chart))))))
	}

	export := "\ufeffSales;;;;\r\nDate;Region;Product;Units;Unit price\r\n2026/01/05;North;Bit;2;1.50\r\n;;;;\r\n" +
		"2026-01-06;NORTH ;Bit;1;4\r\n"
	u.write("my sales.csv", export)
	require.Contains(t, report("my sales.csv"), "| North | 2 | 7.00 |")
	u.write("my sales.csv", export+"05/01/2026;North;Bit;1;4\r\n")
	guessed := demo("my sales.csv")
	require.Equal(t, 1, guessed.Status)
	require.Contains(t, guessed.Stderr, "line 6: the date '05/01/2026' must be written like 2026-01-31")
	left, err := u.Client.List(t.Context(), paddock.ListFilter{})
	require.NoError(t, err)
	require.Empty(t, left)
}
