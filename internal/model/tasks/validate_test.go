package tasks

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestValidate(t *testing.T) {
	type files = []paddock.TaskFile
	require.NoError(t, Validate(paddock.Task{
		ID:         strings.Repeat("é", 100),
		Prompt:     "p",
		Files:      files{{Path: "a"}},
		Check:      "c",
		CheckFiles: files{{Path: "a", From: "b"}},
	}))

	for cause, task := range map[string]paddock.Task{
		"has no id":                      {ID: " ", Command: "c"},
		"over 200 bytes":                 {ID: strings.Repeat("é", 101), Command: "c"},
		"control character":              {ID: "a\x1b", Command: "c"},
		"neither a command":              {ID: "a", Command: "\n"},
		"both a command":                 {ID: "a", Command: "c", Prompt: "p"},
		"is negative":                    {ID: "a", Command: "c", Timeout: -1},
		"but no check":                   {ID: "a", Command: "c", CheckFiles: files{{Path: "a"}}},
		"outputs has an empty path":      {ID: "a", Command: "c", Outputs: []string{""}},
		"check_files has an empty path":  {ID: "a", Command: "c", Check: "c", CheckFiles: files{{}}},
		`files has a NUL in the path "a`: {ID: "a", Command: "c", Files: files{{Path: "a\x00"}}},
		`files has a NUL in the path "b`: {ID: "a", Command: "c", Files: files{{Path: "a", From: "b\x00"}}},
		"two files for the path":         {ID: "a", Command: "c", Files: files{{Path: "a"}, {Path: "./a"}}},
		"both text and from":             {ID: "a", Command: "c", Files: files{{Path: "a", Text: "t", From: "f"}}},
	} {
		err := Validate(task)
		require.ErrorContains(t, err, cause)
		require.True(t, errdefs.Is(err, errdefs.Invalid))
	}
}
