package tools

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACutIsNeverInsideACharacter(t *testing.T) {
	text := strings.Repeat("aé語🌱", 20)
	for limit := int64(10); limit < int64(len(text)); limit++ {
		got, err := memoryStream("id", []byte(text)).excerpt(limit)
		require.NoError(t, err)
		lines := strings.Split(got, "\n")
		head := lines[0]
		tail := lines[2]
		require.True(t, strings.HasPrefix(text, head) && strings.HasSuffix(text, tail), got)
		omitted := len(text) - len(head) - len(tail)
		want := fmt.Sprintf("[%d bytes are cut here. Read them with read_output(id, offset=%d).]", omitted, len(head))
		require.Equal(t, want, lines[1])
	}
}
