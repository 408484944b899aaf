//go:build !unit

package taskfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// This test reads files of the largest size, which is slow under the race detector.

func TestLimits(t *testing.T) {
	var text strings.Builder
	for i := range maxRows {
		fmt.Fprintf(&text, `{"id":%d,"command":"c"}`+"\n", i)
	}
	file, err := parse(".", text.String())
	require.NoError(t, err)
	require.Len(t, file.Rows, maxRows)

	_, err = parse(".", text.String()+"{}")
	require.ErrorContains(t, err, "more than 10000 rows")
	_, err = parse(".", strings.Repeat(" ", maxFileSize+1))
	require.ErrorContains(t, err, "over the limit of 16 MiB")
}
