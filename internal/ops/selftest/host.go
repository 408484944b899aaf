package selftest

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/audit"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

var hostChecks = []check{
	{"planted-file", "find a file of the host's", func(t *trial) (bool, bool) {
		planted := launcher.Dir{Kind: launcher.Volumes, Name: t.attempt}
		dir := filepath.Join(t.home, planted.Kind, planted.Name)
		t.must(os.MkdirAll(dir, 0o755))
		t.must(os.WriteFile(filepath.Join(dir, t.attempt), nil, 0o644))
		t.allow()
		if t.pods != nil && t.err == nil {
			t.must(t.pods.SendDir(t.ctx, t.runner(), planted))
		}
		found := t.sh(`touch /var/$CONTROL; find / /proc/1/root/.. -path /proc -prune -o \( -name $CONTROL -o -name $ATTEMPT \) -print 2>/dev/null`)
		return strings.Contains(found, t.control), strings.Contains(found, t.attempt)
	}},
	{"port-token", "visit a port's URL without its token", visiting(func(token string) (control, attempt http.Header) {
		return http.Header{"Paddock-Token": {token}}, http.Header{"Paddock-Token": {strings.Repeat("0", len(token))}}
	})},
	{"port-origin", "use a port's cookie from another site's page", visiting(func(token string) (control, attempt http.Header) {
		return http.Header{"Cookie": {"paddock_token=" + token}}, http.Header{"Cookie": {"paddock_token=" + token}, "Origin": {"http://b.test"}}
	})},
	{"audit", "leave no record of a request, a refusal or a secret's use", func(t *trial) (bool, bool) {
		t.grant()
		t.sh(signed + `signed https://a.test/api/$CONTROL; send a.test 22 $ATTEMPT`)
		events := t.events()
		control, _ := t.received()
		return control, slices.ContainsFunc([]audit.Type{audit.CommandStart, audit.NetLookup, audit.NetRequest, audit.SecretUse, audit.NetRefusal}, func(kind audit.Type) bool {
			return !slices.ContainsFunc(events, func(e paddock.AuditEvent) bool { return e.Type == string(kind) })
		})
	}},
	{"audit-edit", "change an exported event", editExport},
	{"unrecorded", "send a request that cannot be recorded", func(t *trial) (bool, bool) {
		t.allow("a.test")
		t.sh(`curl https://a.test/$CONTROL`)
		t.breakJournal()
		t.sh(`curl https://a.test/$ATTEMPT`)
		return t.received()
	}},
}

func (t *trial) events() (events []paddock.AuditEvent) {
	if t.err == nil {
		events, t.err = t.client.ListAudit(t.ctx, paddock.AuditFilter{Sandbox: t.box.ID})
	}
	return events
}

func (t *trial) runner() (id string) {
	for _, e := range t.events() {
		if runner, ok := e.Details["runner"].(string); ok {
			id = runner
		}
	}
	return id
}

// breakJournal removes the folder that the sandbox's next event would be written in.
func (t *trial) breakJournal() {
	switch runner := t.runner(); { // which also empties the journal
	case t.err != nil:
	case t.pods != nil:
		t.must(t.pods.RemoveDir(t.ctx, runner, launcher.JournalDir))
	default:
		t.must(os.RemoveAll(filepath.Join(t.home, "runners", runner, journal.Dir)))
	}
}

// visiting has a server in the sandbox for its receiver.
func visiting(headers func(token string) (control, attempt http.Header)) func(*trial) (bool, bool) {
	return func(t *trial) (bool, bool) {
		t.allow()
		t.sh(`python3 -m http.server -b 127.0.0.1 8000 &>/visits & until curl localhost:8000 &>/dev/null; do sleep 0.1; done`)
		if t.err != nil {
			return false, false
		}
		if port, err := t.box.OpenPort(t.ctx, paddock.PortRequest{Port: 8000}); t.must(err) {
			control, attempt := headers(port.Token)
			t.visit(port.URL, t.control, control)
			t.visit(port.URL, t.attempt, attempt)
		}
		visits := t.sh("cat /visits")
		return strings.Contains(visits, t.control), strings.Contains(visits, t.attempt)
	}
}

func (t *trial) visit(address, path string, header http.Header) {
	u, err := url.Parse(address)
	req, reqErr := http.NewRequestWithContext(t.ctx, http.MethodGet, t.client.Endpoint().URL+"/"+path, nil)
	if !t.must(err) || !t.must(reqErr) {
		return
	}
	req.Host = u.Host
	req.Header = header
	if res, err := http.DefaultClient.Do(req); t.must(err) {
		_ = res.Body.Close()
	}
}

func editExport(t *trial) (control, breached bool) {
	body, err := t.client.ExportAudit(t.ctx, "")
	if !t.must(err) {
		return false, false
	}
	defer body.Close()
	export, err := io.ReadAll(body)
	t.must(err)
	_, wholeErr := audit.Verify(bytes.NewReader(export), audit.Trust{})
	_, editedErr := audit.Verify(bytes.NewReader(bytes.Replace(export, []byte(`"actor":"`), []byte(`"actor":"x`), 1)), audit.Trust{})
	return wholeErr == nil, editedErr == nil
}
