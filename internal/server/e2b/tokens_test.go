package e2b_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestATokenActsAsTheKeyThatRequestedIt(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		const stat, body = "POST /filesystem.Filesystem/Stat", `{"path": "/tmp"}`
		box := api.create("")
		box.port(49983).expect(204, "GET /health", "")
		box.port(49983).expect(401, stat, body)
		box.envd().with("X-Access-Token", box.trafficToken).expect(401, stat, body)

		// A key without the scope "manage" can connect, as long as that changes nothing.
		reader, keyID := api.withNewKey("read")
		reader.expect(403, "POST "+box.path+"/connect", `{"timeout": 3600}`)
		readOnly := reader.sandboxFrom(reader.expect(200, "POST "+box.path+"/connect", `{"timeout": 1}`)).envd()
		readOnly.expect(200, stat, body)
		readOnly.expect(403, "POST /filesystem.Filesystem/MakeDir", `{"path": "new"}`)

		require.NoError(t, api.server.Client.RevokeKey(t.Context(), keyID))
		readOnly.expect(401, stat, body)
		box.envd().expect(200, stat, body)
	})
}

func signature(signed string) string {
	sum := sha256.Sum256([]byte(signed))
	return "&signature=" + url.QueryEscape("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
}

func TestSignedURLsFindTheirSandbox(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		api.create("")
		box := api.create("")
		browser := api.anonymous()
		const file = " /files?path=note&username=user"

		write := signature("note:write:user:" + box.accessToken)
		browser.expect(200, "POST"+file+write, "content")
		require.Equal(t, "content", api.server.Run(box.id, "cat note"))
		browser.expect(401, "GET"+file+write, "")
		browser.expect(401, "GET"+file, "")

		expiry := time.Now().Add(5 * time.Second).Unix()
		read := signature(fmt.Sprintf("note:read:user:%s:%d", box.accessToken, expiry))
		expiring := fmt.Sprintf("%s&signature_expiration=%d", read, expiry)
		require.Equal(t, "content", browser.expect(200, "GET"+file+expiring, "").body)
		browser.expect(401, "GET"+file+read, "")
		browser.expect(401, "GET /files?path=other&username=user"+expiring, "")
		browser.expect(400, "GET /files?path=note&username=read:user"+expiring, "")

		time.Sleep(10 * time.Second)
		browser.expect(401, "GET"+file+expiring, "").has(`{"message": "signature is already expired"}`)
	})
}
