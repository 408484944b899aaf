// Command openapi prints the OpenAPI document that a server publishes at /openapi.json, without starting a server.
// It is a build tool: `make generate` turns the document into the models of the Python and TypeScript SDKs.
//
// The printed document has two additions for the generator: the schema of a watch's events, and the order of each
// schema's fields.
package main

import (
	"encoding/json"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/server/api"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func main() {
	document := api.OpenAPI()
	schemas := document.Components.Schemas

	// No route refers to FileChange, because the events of a watch are documented as a plain stream.
	// huma leaves out any schema that nothing refers to.
	change := &huma.MediaType{Schema: schemas.Schema(reflect.TypeFor[paddock.FileChange](), true, "")}
	document.Components.Responses = map[string]*huma.Response{
		"WatchEvent": {Content: map[string]*huma.MediaType{"text/event-stream": change}},
	}

	// JSON objects are unordered, but the generated models should list their fields as the Go structs do.
	for name, schema := range schemas.Map() {
		goType := schemas.TypeFromRef("#/components/schemas/" + name)
		schema.Extensions = map[string]any{"x-field-order": jsonFieldNames(goType)}
	}

	if err := json.NewEncoder(os.Stdout).Encode(document); err != nil {
		log.Fatalf("print the OpenAPI document: %v", err)
	}
}

// jsonFieldNames returns the JSON names of a struct's fields, embedded fields included, in declaration order.
func jsonFieldNames(structType reflect.Type) []string {
	names := []string{}
	for _, field := range reflect.VisibleFields(structType) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}
