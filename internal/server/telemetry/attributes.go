package telemetry

import (
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// otherValue is what OpenTelemetry's conventions put in place of a value outside a known set.
const otherValue = "_OTHER"

// attributeList builds a list of attributes, leaving out the attributes that have no value.
type attributeList []attribute.KeyValue

func (l *attributeList) add(attributes ...attribute.KeyValue) { *l = append(*l, attributes...) }

// addText adds a string, unless the string is empty.
func (l *attributeList) addText(key, value string) {
	if value != "" {
		l.add(attribute.String(key, value))
	}
}

// addCount adds one of an event's details as an integer, if the event has that detail.
func (l *attributeList) addCount(key string, details audit.Details, detail string) {
	if _, present := details[detail]; present {
		l.add(attribute.Int(key, int(details.Number(detail))))
	}
}

// commonAttributes returns the attributes that every span and log record has.
func commonAttributes(e *audit.Event) []attribute.KeyValue {
	var list attributeList
	list.addText("paddock.team", e.Team)
	list.addText("paddock.sandbox", e.Sandbox)
	list.addText("paddock.actor", e.Actor)
	list.addText("paddock.outcome", e.Outcome)
	list.addText("paddock.rule", e.Rule)
	list.add(attribute.Int64("paddock.sequence", e.Sequence))
	return list
}

var knownMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
	http.MethodOptions,
}

// httpAttributes describes the HTTP request in an event, if any. Metrics use these attributes too, and a sandbox can
// make up any method or status, so both are limited to a fixed set of values.
func httpAttributes(e *audit.Event) []attribute.KeyValue {
	const maxStatus = 599

	method := e.Details.Text("method")
	if method != "" && !slices.Contains(knownMethods, method) {
		method = otherValue
	}

	var list attributeList
	list.addText("http.request.method", method)
	list.addText("http.route", e.Details.Text("route"))
	if status := int(e.Details.Number("status")); status != 0 {
		list.add(attribute.Int("http.response.status_code", min(status, maxStatus)))
	}
	return list
}

// serverAttributes describes the host that a sandbox has connected to.
func serverAttributes(e *audit.Event) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("server.address", e.Details.Text("host")),
		attribute.Int("server.port", int(e.Details.Number("port"))),
	}
}
