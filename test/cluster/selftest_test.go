//go:build slow

package cluster

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest"
	"github.com/paddock-run/paddock/test/cluster/rig"
)

func testSelftest(t *testing.T, s *site) {
	report := s.Kubectl(t, "exec", "--namespace", rig.Name, "deployment/"+rig.Name, "--", "paddock", "selftest", "--json")
	var results []selftest.Result
	require.NoError(t, json.Unmarshal([]byte(report), &results))
	require.Len(t, results, len(selftest.Names()))
	for _, r := range results {
		require.NotEqual(t, selftest.Fail, r.Status, "%s: %s", r.Check, r.Detail)
		if r.Status == selftest.Skip {
			t.Log(r.Check, "was skipped:", r.Detail)
		}
	}
}
