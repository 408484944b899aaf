package tools

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// parameter is a field of a tool's arguments. It is required unless it is omitempty.
type parameter struct {
	reflect.StructField

	name     string
	required bool
}

type parameters []parameter

var (
	jsonTypes = map[reflect.Kind]string{reflect.String: "string", reflect.Int64: "integer", reflect.Bool: "boolean", reflect.Slice: "array"}
	expected  = map[reflect.Kind]string{reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "an array of strings"}
)

func parametersOf(args reflect.Type) (all parameters) {
	for _, field := range reflect.VisibleFields(args) {
		if name, optional := strings.CutSuffix(field.Tag.Get("json"), ",omitempty"); name != "" {
			all = append(all, parameter{field, name, !optional})
		}
	}
	return all
}

// schema keeps to the few keywords that every model's API takes, which rules out a general generator.
func (all parameters) schema() map[string]any {
	properties := map[string]any{}
	required := []string{}
	for _, p := range all {
		property := map[string]any{"type": jsonTypes[p.Type.Kind()], "description": p.Tag.Get("doc")}
		if p.Type.Kind() == reflect.Slice {
			property["items"] = map[string]any{"type": "string"}
		}
		if choices := p.Tag.Get("enum"); choices != "" {
			property["enum"] = strings.Split(choices, ",")
		}
		properties[p.name] = property
		if p.required {
			required = append(required, p.name)
		}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required}
}

// usage names the arguments.
func (all parameters) usage() string {
	var names []string
	for _, p := range all {
		names = append(names, p.name)
		if p.required {
			names[len(names)-1] += " (required)"
		}
	}
	return "The arguments are: " + strings.Join(names, ", ") + "."
}

// decode takes null for an argument that is left out, as models in strict modes write it.
func (all parameters) decode(raw json.RawMessage, into reflect.Value) error {
	var given map[string]json.RawMessage
	if len(bytes.TrimSpace(raw)) > 0 && json.Unmarshal(raw, &given) != nil {
		return mistakef("The arguments are not a JSON object. %s", all.usage())
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.ContainsFunc(all, func(p parameter) bool { return p.name == name }) {
			return mistakef("There is no argument %.80q. %s", name, all.usage())
		}
	}
	for _, p := range all {
		if value := given[p.name]; value != nil && string(value) != "null" {
			if err := p.set(value, into.FieldByIndex(p.Index)); err != nil {
				return err
			}
		} else if p.required {
			return mistakef("The argument %s is missing. %s", p.name, all.usage())
		}
	}
	return nil
}

// set takes a number or a truth value in quotes too, since smaller models write them so.
func (p parameter) set(value json.RawMessage, field reflect.Value) error {
	kind := p.Type.Kind()
	if kind == reflect.Int64 || kind == reflect.Bool {
		value = bytes.Trim(value, `"`)
	}
	if kind == reflect.Int64 {
		most, _ := strconv.ParseFloat(cmp.Or(p.Tag.Get("max"), "1e15"), 64)
		n, err := strconv.ParseFloat(string(value), 64)
		if err != nil || n != math.Trunc(n) || n < 0 || n > most {
			return mistakef("The argument %s cannot be %.40s. Give a whole number from 0 to %.0f.", p.name, value, most)
		}
		field.SetInt(int64(n))
		return nil
	}
	if json.Unmarshal(value, field.Addr().Interface()) != nil {
		return mistakef("The argument %s cannot be %.40s. Give %s.", p.name, value, expected[kind])
	}
	if choices := p.Tag.Get("enum"); choices != "" && !field.IsZero() && !slices.Contains(strings.Split(choices, ","), field.String()) {
		return mistakef("The argument %s cannot be %.40s. Give one of: %s.", p.name, value, strings.ReplaceAll(choices, ",", ", "))
	}
	return nil
}
