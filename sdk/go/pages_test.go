package paddock

import "testing"

func TestListVolumesFetchesEveryPage(t *testing.T) {
	client, server := newFake(t, ok(`{"items": [{"id": "a"}], "next_cursor": "next"}`), ok(`{"items": [{"id": "b"}]}`))
	volumes, err := client.ListVolumes(t.Context())
	requireNoError(t, err)
	requireEqual(t, 2, len(volumes))
	requireEqual(t, "cursor=next", server.requests[1].URL.RawQuery)
}
