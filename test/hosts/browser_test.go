//go:build slow

package hosts

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// This test is in this suite because the browser template is built from the real registries on first use.
func TestChromiumScreenshotsAPageThroughTheGateway(t *testing.T) {
	world, err := mock.Start()
	require.NoError(t, err)
	defer world.Close()
	world.Mux.HandleFunc("page.mock.test/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<html><body style="background: #126e34">`)
	})

	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	s.UseProxies()
	succeed(t, s.Command("template", "prepare", "browser"))
	s = harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_PORT_URL=https://sandboxes.test")
	require.NoError(t, s.Reach(world))
	require.NoError(t, s.Start())
	box, err := s.Client.Create(t.Context(), paddock.CreateRequest{Template: "browser", Allow: []string{"page.mock.test"}})
	require.NoError(t, err)
	port, err := box.OpenPort(t.Context(), paddock.PortRequest{Port: 9222})
	require.NoError(t, err)

	// Do what a CDP client does: list the pages through the port's URL, then connect to the address in the answer.
	address, err := url.Parse(port.URL)
	require.NoError(t, err)
	server := s.Client.Endpoint().URL
	token := http.Header{"Paddock-Token": {port.Token}}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server+"/json/list", nil)
	require.NoError(t, err)
	req.Host = address.Host
	req.Header = token
	res, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer res.Body.Close()
	type target struct{ Type, WebSocketDebuggerURL string }
	var targets []target
	require.NoError(t, json.NewDecoder(res.Body).Decode(&targets))
	firstPage := slices.IndexFunc(targets, func(p target) bool { return p.Type == "page" })
	page, err := url.Parse(targets[firstPage].WebSocketDebuggerURL)
	require.NoError(t, err)
	require.Equal(t, "wss://"+address.Host, page.Scheme+"://"+page.Host)
	options := &websocket.DialOptions{Host: page.Host, HTTPHeader: token}
	socket, _, err := websocket.Dial(t.Context(), server+page.Path, options)
	require.NoError(t, err)
	defer socket.CloseNow()
	socket.SetReadLimit(-1)

	type message struct {
		ID     int
		Method string
		Result struct {
			Data      []byte
			ErrorText string
		}
	}
	until := func(wanted func(message) bool) message {
		for {
			var m message
			require.NoError(t, wsjson.Read(t.Context(), socket, &m))
			require.Empty(t, m.Result.ErrorText)
			if wanted(m) {
				return m
			}
		}
	}
	send := func(id int, method string, params map[string]string) {
		require.NoError(t, wsjson.Write(t.Context(), socket, map[string]any{"id": id, "method": method, "params": params}))
	}

	send(1, "Page.enable", map[string]string{})
	until(func(m message) bool { return m.ID == 1 })
	send(2, "Page.navigate", map[string]string{"url": "https://page.mock.test/"})
	until(func(m message) bool { return m.Method == "Page.loadEventFired" })
	send(3, "Page.captureScreenshot", map[string]string{})
	shot, err := png.Decode(bytes.NewReader(until(func(m message) bool { return m.ID == 3 }).Result.Data))
	require.NoError(t, err)
	require.Equal(t, color.RGBA{R: 0x12, G: 0x6e, B: 0x34, A: 0xff}, color.RGBAModel.Convert(shot.At(100, 100)))
	require.Contains(t, succeed(t, s.Command("audit", "ls", box.ID, "--type", "net")), "https://page.mock.test/")
}
