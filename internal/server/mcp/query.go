package mcp

import (
	"cmp"
	"encoding"
	"errors"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// settings are what the user has put in the URL's query.
type settings struct {
	paddock.CreateRequest

	// session stands in for the protocol's session ID, which the newest revision of MCP no longer has.
	session string
}

// singularNames renames the list fields whose flags in `paddock create` are singular.
var singularNames = map[string]string{"secrets": "secret", "labels": "label", "volumes": "volume"}

// parameters returns a pointer to the field that each query parameter sets. The parameters are the JSON fields of
// paddock.CreateRequest, so a new field there needs no change here. Their names are also those of the flags of
// `paddock create`, with underscores for dashes.
func (s *settings) parameters() map[string]any {
	fields := map[string]any{"session": &s.session}

	request := reflect.ValueOf(&s.CreateRequest).Elem()
	for _, field := range reflect.VisibleFields(request.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		// An embedded struct has no name, and its own fields follow it. A list of MCP servers has no form in a URL.
		if name == "" || name == "mcp_servers" {
			continue
		}
		fields[cmp.Or(singularNames[name], name)] = request.FieldByIndex(field.Index).Addr().Interface()
	}
	return fields
}

// parseQuery refuses any parameter that it cannot use, so that a mistake never silently gives a different sandbox.
func parseQuery(query url.Values) (*settings, error) {
	s := &settings{}
	fields := s.parameters()

	for _, name := range slices.Sorted(maps.Keys(query)) {
		field, ok := fields[name]
		if !ok {
			return nil, errdefs.New(errdefs.Invalid, "the URL has an unknown parameter %.80q", name).
				WithHint("choose from: %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if err := setParameter(name, field, query[name]); err != nil {
			return nil, err
		}
	}

	if s.Name != "" && s.session != "" {
		return nil, errdefs.New(errdefs.Invalid, "the URL has both a name and a session").WithHint("keep one of them")
	}
	return s, nil
}

func setParameter(name string, field any, values []string) error {
	kind := reflect.TypeOf(field).Elem().Kind()
	if len(values) > 1 && kind != reflect.Slice && kind != reflect.Map {
		return errdefs.New(errdefs.Invalid, "the URL has %s more than once", name).WithHint("keep one of them")
	}

	for _, value := range values {
		// An empty name or session, such as from an unset shell variable, would lose a sandbox or share one.
		if value == "" {
			return errdefs.New(errdefs.Invalid, "the URL's %s is empty", name).WithHint("give it a value, or leave it out")
		}
		if err := setField(field, value); err != nil {
			return errdefs.New(errdefs.Invalid, "the URL's %s cannot be %.80q: %v", name, value, err).
				WithHint("write it as you would for `paddock create`")
		}
	}
	return nil
}

// setField parses text into the field that it is given a pointer to. For a list or a map, it adds one element.
func setField(field any, text string) error {
	switch field := field.(type) {
	case encoding.TextUnmarshaler:
		return field.UnmarshalText([]byte(text)) //nolint:wrapcheck // the caller names the parameter
	case *string:
		*field = text
	case *[]string:
		*field = append(*field, text)
	case *map[string]string:
		return addPair(field, text)
	case *[]paddock.Mount:
		return addMount(field, text)
	default:
		return setScalar(reflect.ValueOf(field).Elem(), text)
	}
	return nil
}

// setScalar sets a boolean or a number, or an optional field that points to any type that setField knows.
func setScalar(field reflect.Value, text string) error {
	switch {
	case field.Kind() == reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return setField(field.Interface(), text)
	case field.Kind() == reflect.Bool:
		value, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("it is not true or false")
		}
		field.SetBool(value)
	case field.CanInt():
		value, err := strconv.ParseInt(text, 0, field.Type().Bits())
		if err != nil {
			return errors.New("it is not a whole number")
		}
		field.SetInt(value)
	case field.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return errors.New("it is not a number")
		}
		field.SetFloat(value)
	default:
		return errors.New("this setting cannot be given in a URL")
	}
	return nil
}

func addPair(pairs *map[string]string, text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("it is not KEY=VALUE")
	}
	if *pairs == nil {
		*pairs = map[string]string{}
	}
	(*pairs)[key] = value
	return nil
}

func addMount(mounts *[]paddock.Mount, text string) error {
	rest, readOnly := strings.CutSuffix(text, ":ro")
	name, path, _ := strings.Cut(rest, ":")
	if path == "" || strings.Contains(path, ":") {
		return errors.New("it is not NAME:/PATH or NAME:/PATH:ro")
	}
	*mounts = append(*mounts, paddock.Mount{Volume: name, Path: path, ReadOnly: readOnly})
	return nil
}
