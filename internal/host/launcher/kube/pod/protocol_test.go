package pod

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func jsonKeys(t *testing.T, message any) []string {
	t.Helper()
	content, err := json.Marshal(message)
	require.NoError(t, err)
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(content, &fields))
	return slices.Collect(maps.Keys(fields))
}

// The server and a pod may be of different releases.
func TestMessagesKeepTheirKeys(t *testing.T) {
	require.Subset(t, jsonKeys(t, LaunchRequest{}),
		[]string{"ID", "Isolation", "Shape", "Image", "Runtime", "GPU", "Volumes", "Spare", "Version", "Runner"})
	require.Subset(t, jsonKeys(t, Status{}),
		[]string{"Alive", "OutOfMemory", "Gone", "Lost", "AliveUntil", "Log", "Clock"})
}
