package e2b_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVolumesAndTheirContent(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		volume := api.expect(201, "POST /volumes", `{"name": "data"}`)
		id := volume.text("volumeID")
		require.JSONEq(t, volume.body, api.get("/volumes/"+id).body)
		require.JSONEq(t, `[{"volumeID": "`+id+`", "name": "data"}]`, api.get("/volumes").body)

		root := "/volumecontent/" + id
		otherToken := api.expect(201, "POST /volumes", `{"name": "other"}`).text("token")
		api.anonymous().with("Authorization", "Bearer "+otherToken).expect(401, "GET "+root+"/dir?path=/", "")
		content := api.anonymous().with("Authorization", "Bearer "+volume.text("token"))

		content.expect(404, "POST "+root+"/dir?path=/a/b", "").has(`{"code": "file_not_found"}`)
		content.expect(201, "POST "+root+"/dir?path=/a/b&force=true", "").has(`{"name": "b", "type": "directory"}`)
		content.expect(201, "PUT "+root+"/file?path=/a/note&mode=420&uid=7", "first").
			has(`{"path": "/a/note", "type": "file", "size": 5, "mode": 420, "uid": 7}`)
		content.expect(409, "PUT "+root+"/file?path=/a/note", "second")
		content.expect(201, "PUT "+root+"/file?path=/a/note&force=true", "third")
		content.expect(200, "PATCH "+root+"/path?path=/a/note", `{"uid": 0, "gid": 9}`).has(`{"uid": 0, "gid": 9}`)
		require.Equal(t, "third", content.get(root+"/file?path=/a/note").body)
		require.Equal(t, []any{"/a", "/a/b", "/a/note"}, content.get(root+"/dir?path=/&depth=2").column("path"))

		const mounts = `{"volumeMounts": [{"name": "data", "path": "/data"}]}`
		box := api.create(mounts)
		api.get(box.path).has(mounts)
		require.Equal(t, "third", api.server.Run(box.id, "cat /data/a/note"))
		api.expect(204, "DELETE "+box.path, "")

		content.expect(204, "DELETE "+root+"/path?path=/a", "")
		content.expect(404, "GET "+root+"/path?path=/a/note", "")
		api.expect(204, "DELETE /volumes/"+id, "")
		api.expect(404, "GET /volumes/"+id, "")
	})
}
