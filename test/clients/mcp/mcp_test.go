//go:build slow

// Package mcp runs the official TypeScript clients against a real server.
package mcp

import (
	"bytes"
	"encoding/json"
	"image/color"
	"image/png"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestTheOfficialClientsMakeAChart(t *testing.T) {
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	require.NoError(t, s.Start())
	endpoint := s.Client.Endpoint()
	for _, version := range []string{"1", "2", "2-sessionless"} {
		for transport, server := range map[string]string{"stdio": s.Program, "http": endpoint.URL + "/mcp"} {
			t.Run(version+" "+transport, func(t *testing.T) {
				cmd := exec.Command("node", "chart.mjs", version, server)
				cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PADDOCK_URL=" + endpoint.URL, "PADDOCK_API_KEY=" + endpoint.APIKey}
				result := harness.Run(cmd)
				require.Zero(t, result.Status, result.Stderr)
				var saw struct {
					Tools   int
					Table   string
					Mistake bool
					Errors  []string
					Images  []struct {
						Data     []byte
						MIMEType string
					}
				}
				require.NoError(t, json.Unmarshal([]byte(result.Stdout), &saw))
				require.Empty(t, saw.Errors)
				require.Equal(t, []any{14, "|region|revenue|\n|-|-|\n|north|7|\n|south|5|\n", true},
					[]any{saw.Tools, saw.Table, saw.Mistake})
				require.Len(t, saw.Images, 1)
				require.Equal(t, "image/png", saw.Images[0].MIMEType)
				north, south := barsOf(t, saw.Images[0].Data)
				require.InDelta(t, 7.0/5, north/south, 0.05)

				left, err := s.Client.List(t.Context(), paddock.ListFilter{})
				require.NoError(t, err)
				if version == "2-sessionless" && transport == "http" { // This client has no session to close.
					require.Len(t, left, 1)
					require.NoError(t, s.Client.Sandbox(left[0].ID).Delete(t.Context()))
				} else {
					require.NoError(t, harness.Await("the sandbox to go", func() bool {
						left, err = s.Client.List(t.Context(), paddock.ListFilter{})
						return err == nil && len(left) == 0
					}))
				}
			})
		}
	}
}

// barsOf counts the red pixels in each half of a picture.
func barsOf(t *testing.T, data []byte) (left, right float64) {
	t.Helper()
	picture, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	size := picture.Bounds().Size()
	var halves [2]float64
	for i := range size.X * size.Y {
		if x := i % size.X; color.RGBAModel.Convert(picture.At(x, i/size.X)) == (color.RGBA{R: 255, A: 255}) {
			halves[2*x/size.X]++
		}
	}
	return halves[0], halves[1]
}
