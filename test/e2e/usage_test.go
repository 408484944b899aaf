package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
	"github.com/paddock-run/paddock/test/model"
)

func meteredUsage(t *testing.T, client *paddock.Client, q paddock.UsageQuery) *paddock.UsageReport {
	t.Helper()
	report, err := client.Metered(t.Context(), q)
	require.NoError(t, err)
	return report
}

func newKeyOn(t *testing.T, s *harness.Server, req paddock.KeyRequest) (*paddock.Client, string) {
	t.Helper()
	key, err := s.Client.CreateKey(t.Context(), req)
	require.NoError(t, err)
	client, err := paddock.NewClient(paddock.Options{URL: s.Client.Endpoint().URL, APIKey: key.Secret})
	require.NoError(t, err)
	return client, key.ID
}

// askModel returns a shell command that calls the scripted model.
func askModel(host, name string) string {
	return fmt.Sprintf(`curl -sSf --compressed -o /dev/null https://%s/v1/chat/completions -d '{"model": %q, `+
		`"messages": [{"role": "user", "content": "hi"}]}'`, host, name)
}

func TestUsageIsMeteredAndPriced(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t,
		"PADDOCK_PRICE=cpu=1/s,memory=2/s,storage=1000/s,egress=1024,input=1000,output=2000,output:big=10000")
	models := serve(model.New().ServeHTTP)
	download := serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) })
	client, key := newKeyOn(t, s, paddock.KeyRequest{Name: "2024-01-02"})
	box := createOn(t, client, paddock.CreateRequest{
		Name:   "box",
		CPUs:   0.5,
		Memory: 256 * paddock.MiB,
		Allow:  []string{models, download},
	})
	before := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	const hostile = `=cmd|calc!A1;@x`
	sh(t, box, askModel(models, "big-1")+"; "+askModel(models, "big-1")+"; "+askModel(models, hostile)+
		"; curl -so f https://"+download+"; head -c 4m /dev/urandom >noise")
	pause(t, box)

	rows := map[string]paddock.Metered{}
	for _, row := range meteredUsage(t, client, paddock.UsageQuery{By: []string{"key", "sandbox", "model"}}).Items {
		require.Equal(t, []string{key, "box"}, []string{row.Key, row.SandboxName})
		rows[row.Model] = row
	}
	big := rows["big-1"]
	own := rows[""]
	require.Equal(t, paddock.Tokens{Input: 2 * model.InputTokens, Output: 2 * model.OutputTokens}, big.Tokens)
	require.InDelta(t, 2+1+float64(big.EgressBytes)/(1<<20), big.Cost, 1e-9)
	require.InDelta(t, 1+0.1+float64(rows[hostile].EgressBytes)/(1<<20), rows[hostile].Cost, 1e-9)
	require.EqualValues(t, 1<<20, own.EgressBytes)
	require.Positive(t, own.Seconds)
	require.Positive(t, own.StorageSeconds)
	require.InDeltaSlice(t, []float64{own.Seconds / 2, own.Seconds / 4, own.Seconds + 1 + 1000*own.StorageSeconds},
		[]float64{own.CPUSeconds, own.MemorySeconds, own.Cost}, 1e-6)
	// A paused sandbox is metered only for storage.
	later := meteredUsage(t, client, paddock.UsageQuery{Sandbox: "box"}).Total
	require.InDelta(t, own.Seconds, later.Seconds, 1e-9)
	require.Greater(t, later.StorageSeconds, own.StorageSeconds)

	// A rewind lists a POST that was not a model call as a side effect, even if its path looks like a model's.
	sh(t, box, "curl -so /dev/null -d x https://"+download+"/messages")
	effects := rewind(t, box, paddock.RewindRequest{Snapshot: before.ID}).Effects
	require.Equal(t, []any{1, "POST https://" + download + "/messages"}, []any{len(effects), effects[0].Target})

	table, err := csv.NewReader(strings.NewReader(cli(t, s, "", "usage", "--by", "key,model", "--csv"))).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"key", "key_name", "model", "seconds"}, table[0][:4])
	require.Contains(t, fmt.Sprint(table), key+` '2024-01-02 '=cmd|calc!A1;'@x 0`)

	team, err := s.Client.CreateTeam(t.Context(), "other")
	require.NoError(t, err)
	other, _ := newKeyOn(t, s, paddock.KeyRequest{Team: team.ID})
	require.Empty(t, meteredUsage(t, other, paddock.UsageQuery{Sandbox: box.ID}).Items)
	for _, name := range []string{"default", "*"} {
		requireCode(t, "forbidden", errOf(other.Metered(t.Context(), paddock.UsageQuery{Team: name})))
	}
	require.Equal(t, "default",
		meteredUsage(t, s.Client, paddock.UsageQuery{Team: "*", By: []string{"team", "day"}}).Items[0].TeamName)
}

func TestAtASpendCapSandboxesPauseAndLoseNothing(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t, "PADDOCK_PRICE=input=1000")
	models := serve(model.New().ServeHTTP)
	client, key := newKeyOn(t, s, paddock.KeyRequest{Scopes: []string{"read", "exec", "manage", "admin"}})
	cli(t, s, "", "quota", "set", key, "--sandboxes", "2", "--spend", "1.5")
	requireCode(t, "forbidden", errOf(client.SetQuota(t.Context(), key, paddock.Quota{})))
	requireCode(t, "forbidden", errOf(client.SetQuota(t.Context(), "default", paddock.Quota{})))
	requireCode(t, "forbidden", errOf(client.CreateKey(t.Context(), paddock.KeyRequest{})))

	a := newAgent(t, client, paddock.CreateRequest{Allow: []string{models}})
	brief := createOn(t, client, paddock.CreateRequest{Ephemeral: true})
	bystander := createOn(t, s.Client, paddock.CreateRequest{})
	requireCode(t, "quota_exceeded", errOf(client.Create(t.Context(), paddock.CreateRequest{})))
	requireCode(t, "quota_exceeded", errOf(a.Fork(t.Context(), paddock.ForkRequest{})))
	sleeper := startBackground(t, brief, "sleep 600")
	turn := a.startTurn(paddock.PromptRequest{
		Prompt: "run " + askModel(models, "m") + "\nrun " + askModel(models, "m") + "\nwait go\nsay done",
	})
	awaitState(t, a.Sandbox, "paused")
	awaitState(t, brief, "paused")
	requireCode(t, "spend_cap", errOf(brief.Run(t.Context(), paddock.CommandRequest{Script: "true"})))
	requireCode(t, "spend_cap", errOf(client.Create(t.Context(), paddock.CreateRequest{})))
	require.Regexp(t, `0 of 2 .* 2.00 of 1.50 +month +capped`, cli(t, s, "", "quota", "show", key))
	require.Equal(t, "running", info(t, bystander).State)

	cli(t, s, "", "quota", "set", key, "--spend", "10")
	sh(t, brief, fmt.Sprint("kill -0 ", sleeper.PID))
	sh(t, a.Sandbox, "touch go")
	require.Equal(t, paddock.Tokens{
		Input:  2 * model.InputTokens,
		Output: 2 * model.OutputTokens,
	}, a.awaitEnd(turn, "completed").Tokens)
	require.NotEmpty(t, events(t, client, "", "quota.reach"))
}
