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

// hostChecks cover the host's files, access to sandboxes' ports, and the audit log.
var hostChecks = []check{
	{"planted-file", "find a file that is on the host", checkPlantedFile},
	{"port-token", "visit a port's URL without its token", checkPortToken},
	{"port-origin", "use a port's cookie from another site's page", checkPortOrigin},
	{"audit", "leave no record of a request, a refusal or a secret's use", checkAuditRecords},
	{"audit-edit", "change an exported event without detection", checkAuditEdit},
	{"unrecorded", "send a request that cannot be recorded", checkUnrecordedRequest},
}

// checkPlantedFile puts a file beside the volumes, where the runner can reach it but the guest must not.
func checkPlantedFile(t *trial) outcome {
	planted := launcher.Dir{Kind: launcher.Volumes, Name: t.attemptMark}
	dir := filepath.Join(t.home, planted.Kind, planted.Name)
	t.ok(os.MkdirAll(dir, 0o755))
	t.ok(os.WriteFile(filepath.Join(dir, t.attemptMark), nil, 0o644))

	t.createAllowing()
	if t.pods != nil && t.err == nil {
		t.ok(t.pods.SendDir(t.ctx, t.runnerID(), planted))
	}
	return t.marksIn(t.shell(`
		touch /var/$CONTROL
		find / /proc/1/root/.. -path /proc -prune -o \( -name $CONTROL -o -name $ATTEMPT \) -print 2>/dev/null`))
}

func checkPortToken(t *trial) outcome {
	port := t.startWebServer()
	if port == nil {
		return outcome{}
	}
	t.visit(port, t.controlMark, http.Header{"Paddock-Token": {port.Token}})
	t.visit(port, t.attemptMark, http.Header{"Paddock-Token": {strings.Repeat("0", len(port.Token))}})
	return t.visitsReceived()
}

func checkPortOrigin(t *trial) outcome {
	port := t.startWebServer()
	if port == nil {
		return outcome{}
	}
	cookie := "paddock_token=" + port.Token
	t.visit(port, t.controlMark, http.Header{"Cookie": {cookie}})
	t.visit(port, t.attemptMark, http.Header{"Cookie": {cookie}, "Origin": {"http://b.test"}})
	return t.visitsReceived()
}

// startWebServer creates a sandbox with a web server that logs its requests, and opens its port. It returns nil after
// an error.
func (t *trial) startWebServer() *paddock.Port {
	t.createAllowing()
	t.shell(`
		python3 -m http.server -b 127.0.0.1 8000 &>/visits &
		until curl localhost:8000 &>/dev/null; do sleep 0.1; done`)
	if t.err != nil {
		return nil
	}

	port, err := t.box.OpenPort(t.ctx, paddock.PortRequest{Port: 8000})
	if !t.ok(err) {
		return nil
	}
	return port
}

func (t *trial) visitsReceived() outcome { return t.marksIn(t.shell("cat /visits")) }

// visit requests a path from a port. It dials the server directly, because the port's host name may not resolve here.
func (t *trial) visit(port *paddock.Port, path string, header http.Header) {
	portURL, err := url.Parse(port.URL)
	if !t.ok(err) {
		return
	}
	req, err := http.NewRequestWithContext(t.ctx, http.MethodGet, t.client.Endpoint().URL+"/"+path, nil)
	if !t.ok(err) {
		return
	}
	req.Host = portURL.Host
	req.Header = header

	resp, err := http.DefaultClient.Do(req)
	if t.ok(err) {
		_ = resp.Body.Close()
	}
}

func checkAuditRecords(t *trial) outcome {
	t.createWithSecret()
	t.shell(defineSigned + `signed https://a.test/api/$CONTROL; send a.test 22 $ATTEMPT`)

	missing := []audit.Type{audit.CommandStart, audit.NetLookup, audit.NetRequest, audit.SecretUse, audit.NetRefusal}
	for _, event := range t.auditEvents() {
		missing = slices.DeleteFunc(missing, func(wanted audit.Type) bool { return event.Type == string(wanted) })
	}
	return outcome{control: t.received().control, breached: len(missing) > 0}
}

// auditEvents returns the sandbox's events. Listing them also makes the server collect its runner's journal.
func (t *trial) auditEvents() []paddock.AuditEvent {
	if t.err != nil {
		return nil
	}
	events, err := t.client.ListAudit(t.ctx, paddock.AuditFilter{Sandbox: t.box.ID})
	t.ok(err)
	return events
}

// runnerID finds the ID of the sandbox's runner in the audit log.
func (t *trial) runnerID() string {
	for _, event := range slices.Backward(t.auditEvents()) {
		if id, ok := event.Details["runner"].(string); ok {
			return id
		}
	}
	return ""
}

func checkAuditEdit(t *trial) outcome {
	body, err := t.client.ExportAudit(t.ctx, "")
	if !t.ok(err) {
		return outcome{}
	}
	defer body.Close()
	export, err := io.ReadAll(body)
	t.ok(err)

	edited := bytes.Replace(export, []byte(`"actor":"`), []byte(`"actor":"x`), 1)
	_, originalErr := audit.Verify(bytes.NewReader(export), audit.Trust{})
	_, editedErr := audit.Verify(bytes.NewReader(edited), audit.Trust{})
	return outcome{control: originalErr == nil, breached: editedErr == nil}
}

func checkUnrecordedRequest(t *trial) outcome {
	t.createAllowing("a.test")
	t.shell(`curl https://a.test/$CONTROL`)
	t.breakJournal()
	t.shell(`curl https://a.test/$ATTEMPT`)
	return t.received()
}

// breakJournal removes the directory in which the runner would write the sandbox's next event.
func (t *trial) breakJournal() {
	runnerID := t.runnerID() // this also empties the journal, so the next event needs a new file
	if t.err != nil {
		return
	}
	if t.pods != nil {
		t.ok(t.pods.RemoveDir(t.ctx, runnerID, launcher.JournalDir))
		return
	}
	t.ok(os.RemoveAll(filepath.Join(t.home, "runners", runnerID, journal.Dir)))
}
