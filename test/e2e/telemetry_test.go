package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
	"github.com/paddock-run/paddock/test/model"
)

// collector receives a server's OTLP telemetry.
type collector struct {
	sync.Mutex

	traces  tracepb.TracesData
	logs    logspb.LogsData
	metrics metricspb.MetricsData
}

func newServerWithCollector(t *testing.T) (*collector, *harness.Server) {
	t.Helper()
	c := &collector{}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		c.Lock()
		defer c.Unlock()
		body, _ := io.ReadAll(r.Body)
		into := map[string]proto.Message{"/v1/traces": &c.traces, "/v1/logs": &c.logs, "/v1/metrics": &c.metrics}[r.URL.Path]
		assert.NoError(t, proto.UnmarshalOptions{Merge: true}.Unmarshal(body, into))
	}))
	t.Cleanup(receiver.Close)
	return c, newWorldServer(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+receiver.URL)
}

// spans returns the spans of a trace, grouped by the ID of their parent.
func (c *collector) spans(trace string) map[string][]*tracepb.Span {
	children := map[string][]*tracepb.Span{}
	for _, resource := range c.traces.GetResourceSpans() {
		for _, span := range resource.GetScopeSpans()[0].GetSpans() {
			if fmt.Sprintf("%x", span.GetTraceId()) == trace {
				parent := fmt.Sprintf("%x", span.GetParentSpanId())
				children[parent] = append(children[parent], span)
			}
		}
	}
	return children
}

func TestATurnIsOneTraceThroughARestart(t *testing.T) {
	t.Parallel()
	c, s := newServerWithCollector(t)
	restart := func() {
		require.NoError(t, s.Signal(syscall.SIGTERM)) // SIGTERM flushes pending telemetry.
		require.NoError(t, s.Start())
	}
	models := serve(model.New().ServeHTTP)
	a := newAgent(t, s.Client, paddock.CreateRequest{Allow: []string{models}, Ephemeral: true})
	turn := a.startTurn(paddock.PromptRequest{
		Prompt: "run " + askModel(models, "one") + " # private\nsay begun\nwait go\nrun " + askModel(models, "two"),
	})
	a.awaitTurn(turn, func(now *paddock.Turn) bool { return strings.Contains(now.Reply, "begun") })
	restart()
	sh(t, a.Sandbox, "touch go")
	turn = a.awaitEnd(turn, "completed")
	restart()

	c.Lock()
	defer c.Unlock()
	children := c.spans(turn.TraceID)
	agent := children[fmt.Sprintf("%x", children[""][0].GetSpanId())][0]
	require.Equal(t, "invoke_agent acp", agent.GetName())
	require.Regexp(t, `gen_ai.usage.input_tokens"\s+value:\s*\{int_value:\s*2000`, fmt.Sprint(agent))
	var names []string
	for _, span := range children[fmt.Sprintf("%x", agent.GetSpanId())] {
		names = append(names, span.GetName())
		if span.GetName() == "chat two" {
			require.Regexp(t, `gen_ai.provider.name.*"openai".*gen_ai.usage.output_tokens"\s+value:\s*\{int_value:\s*50`,
				fmt.Sprint(span))
		}
	}
	require.ElementsMatch(t, []string{"execute_tool execute", "chat one", "execute_tool execute", "chat two"}, names)
	require.NotContains(t, fmt.Sprint(&c.traces), "private")
}

func TestTelemetryJoinsTheCallersTrace(t *testing.T) {
	t.Parallel()
	c, s := newServerWithCollector(t)
	host := serve(hello)
	traces := &c.traces
	logs := &c.logs
	metrics := &c.metrics
	const trace, caller = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	cli(t, s, "", "team", "set", "--audit-content")
	box := createOn(t, s.Client, paddock.CreateRequest{Allow: []string{host}})
	result, err := box.Run(paddock.WithTraceparent(t.Context(), "00-"+trace+"-"+caller+"-01"), paddock.CommandRequest{
		Script: "curl -so /dev/null https://" + host + "/?$(cat); echo $TRACEPARENT",
		Stdin:  "private",
	})
	require.NoError(t, err)

	endpoint := s.Client.Endpoint()
	require.Equal(t, http.StatusUnauthorized,
		callOn(t, paddock.Endpoint{URL: endpoint.URL}, "GET /metrics", "").StatusCode)
	scraped := callOn(t, endpoint, "GET /metrics", "").body
	for _, line := range []string{
		`paddock_sandboxes{state="running"} 1`, `paddock_audit_events_total{outcome="allowed",type="net.request"} 1`,
		`paddock_gateway_io_bytes_total{network_io_direction="receive"} 6`, "paddock_sandbox_start_duration_seconds_count 1",
		`http_server_request_duration_seconds_count{http_request_method="POST",` +
			`http_response_status_code="201",http_route="/v1/sandboxes"} 1`,
	} {
		require.Contains(t, scraped, line+"\n")
	}
	require.NoError(t, s.Signal(syscall.SIGTERM)) // SIGTERM flushes pending telemetry.
	defer func() { require.NoError(t, s.Start()) }()

	c.Lock()
	defer c.Unlock()
	children := c.spans(trace)
	api := children[caller][0]
	tool := children[fmt.Sprintf("%x", api.GetSpanId())][0]
	request := children[fmt.Sprintf("%x", tool.GetSpanId())][0]
	require.Equal(t, []string{"POST /v1/sandboxes/{sandbox}/commands", "execute_tool run_command", "GET"},
		[]string{api.GetName(), tool.GetName(), request.GetName()})
	require.Regexp(t, `gen_ai.operation.name.*"execute_tool"`, fmt.Sprint(tool))
	require.Contains(t, fmt.Sprint(tool), result.ID)
	require.Equal(t, fmt.Sprintf("00-%s-%x-01\n", trace, tool.GetSpanId()), result.Stdout)
	require.Contains(t, fmt.Sprint(logs), "paddock.net.request")
	require.Contains(t, fmt.Sprint(metrics), "paddock.command.duration")
	require.NotContains(t, fmt.Sprint(traces, logs, metrics), "private")
}

func TestWebhooksAreSignedAndRetriedInOrder(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t)
	var verifier atomic.Pointer[standardwebhooks.Webhook]
	var up atomic.Bool
	delivered := make(chan string, 99)
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		var e paddock.AuditEvent
		body, _ := io.ReadAll(r.Body)
		if !up.Load() {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		} else if assert.NoError(t, verifier.Load().Verify(body, r.Header)) && assert.NoError(t, json.Unmarshal(body, &e)) {
			delivered <- e.Type + " " + e.Target
		}
	})
	cli(t, s, "", "run", "--name", "before", "--", "true")
	secret := cli(t, s, "", "webhook", "create", "https://"+host+"/hook", "--event", "sandbox.create,net.refusal")
	hook, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	verifier.Store(hook)
	s.CLI("run", "--name", "after", "--", "getent", "ahostsv4", "b.test")
	var hooks []paddock.Webhook
	await(t, "a failure", func() bool {
		hooks, _ = s.Client.ListWebhooks(t.Context())
		return hooks[0].LastError == "the endpoint answered 307"
	})
	require.Empty(t, hooks[0].Secret)
	require.NoError(t, s.Signal(syscall.SIGKILL))
	up.Store(true)
	require.NoError(t, s.Start())
	require.Equal(t, []string{"sandbox.create after", "net.refusal a lookup of b.test"},
		[]string{<-delivered, <-delivered})
	require.Empty(t, world.Seen("/elsewhere"))
	cli(t, s, "", "webhook", "rm", hooks[0].ID)

	for want, req := range map[string]paddock.WebhookRequest{
		"loopback":             {URL: "http://" + world.HTTP, Events: []string{"*"}},
		"not a type of event":  {URL: "https://a.test", Events: []string{"refusals"}},
		"must be a plain http": {URL: "a.test", Events: []string{"*"}},
		"1 to 64 event types":  {URL: "https://a.test", Events: []string{}},
	} {
		require.ErrorContains(t, errOf(s.Client.CreateWebhook(t.Context(), req)), want)
	}
}
