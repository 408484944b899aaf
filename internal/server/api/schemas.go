package api

import (
	"fmt"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// sizeSchema stands in for paddock.Size in the OpenAPI document.
type sizeSchema struct{}

func (sizeSchema) Schema(huma.Registry) *huma.Schema {
	return numberOrString(huma.TypeInteger, `Bytes. A request may also give text, such as "512m" or "1.5GiB".`)
}

// durationSchema stands in for paddock.Duration in the OpenAPI document.
type durationSchema struct{}

func (durationSchema) Schema(huma.Registry) *huma.Schema {
	return numberOrString(huma.TypeNumber, `Seconds. A request may also give text, such as "90s" or "2d".`)
}

func numberOrString(numberType, description string) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: numberType, Description: description}, {Type: huma.TypeString}}}
}

// optionalMode is a query parameter with permission bits. It is a struct because huma does not accept pointers.
type optionalMode struct{ value *uint32 }

func (m *optionalMode) UnmarshalText(text []byte) error {
	var bits paddock.Mode
	if err := bits.UnmarshalText(text); err != nil {
		return err
	}
	m.value = new(uint32(bits))
	return nil
}

func (optionalMode) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Examples: []any{"0755"}}
}

// optionalOffset is a query parameter with a byte offset. It distinguishes an absent offset from 0.
type optionalOffset struct{ value *int64 }

func (o *optionalOffset) UnmarshalText(text []byte) error {
	offset, ok := parseCount(string(text))
	if !ok {
		return fmt.Errorf("%.40q is not a number of bytes", text)
	}
	o.value = &offset
	return nil
}

func (optionalOffset) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Format: "int64"}
}

// parseCount parses a decimal number that is not negative.
func parseCount(text string) (count int64, ok bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil
}
