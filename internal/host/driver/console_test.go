package driver_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/driver"
)

func TestTheConsoleKeepsOnlyItsLastLines(t *testing.T) {
	var output strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&output, "line %d\r\nnoise\r\n", i)
	}
	var console driver.Console
	console.Drain(strings.NewReader(output.String()))

	require.True(t, strings.HasPrefix(console.String(), "line 4990\nnoise\n"))
	filtered := strings.Split(console.Without(regexp.MustCompile("^noise$")), "\n")
	require.Len(t, filtered, 20)
	require.Equal(t, "line 4999", filtered[19])
}

func TestTheConsoleTruncatesALineWithoutEnd(t *testing.T) {
	var console driver.Console
	console.Drain(strings.NewReader(strings.Repeat("x", 1<<20)))
	require.Len(t, console.String(), 8<<10)
}
