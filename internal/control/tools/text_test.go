package tools

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACutIsNeverInsideACharacter(t *testing.T) {
	text := strings.Repeat("aé語🌱", 20)
	for room := int64(10); room < int64(len(text)); room++ {
		got, err := streamOf("id", []byte(text)).excerpt(room)
		require.NoError(t, err)
		lines := strings.Split(got, "\n")
		head := lines[0]
		tail := lines[2]
		require.True(t, strings.HasPrefix(text, head) && strings.HasSuffix(text, tail), got)
		require.Equal(t, fmt.Sprintf("[%d bytes are cut here. Read them with read_output(id, offset=%d).]", len(text)-len(head)-len(tail), len(head)), lines[1])
	}
}
