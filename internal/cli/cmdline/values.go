package cmdline

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/exit"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// IfSet returns a pointer to value if the user gave the flag, and otherwise nil. It is for request fields in which zero
// means something other than leaving the field out.
func IfSet[T any](flags *pflag.FlagSet, name string, value T) *T {
	if !flags.Changed(name) {
		return nil
	}
	return &value
}

// Size returns a flag value for sizes such as 512m.
func Size(value *paddock.Size) pflag.Value {
	return textValue[paddock.Size]{value: value, parse: value.UnmarshalText, typeName: "size"}
}

// Duration returns a flag value for durations such as 90s or 2d.
func Duration(value *paddock.Duration) pflag.Value {
	return textValue[paddock.Duration]{value: value, parse: value.UnmarshalText, typeName: "duration"}
}

// Mode returns a flag value for file permissions in octal.
func Mode(value *paddock.Mode) pflag.Value {
	return textValue[paddock.Mode]{value: value, parse: value.UnmarshalText, typeName: "mode"}
}

type comparableStringer interface {
	comparable
	fmt.Stringer
}

// textValue adapts one of the SDK's unit types to pflag.
type textValue[T comparableStringer] struct {
	value    *T
	parse    func([]byte) error
	typeName string
}

func (v textValue[T]) Set(text string) error { return v.parse([]byte(text)) }

func (v textValue[T]) Type() string { return v.typeName }

// String is empty for the zero value, so that the help shows no default.
func (v textValue[T]) String() string {
	var zero T
	if *v.value == zero {
		return ""
	}
	return (*v.value).String()
}

// Money returns a flag value for an amount in the currency of the server's prices.
func Money(value *float64) pflag.Value { return moneyValue{value} }

type moneyValue struct{ value *float64 }

func (v moneyValue) Set(text string) error {
	amount, err := strconv.ParseFloat(strings.Trim(text, "$€£ "), 64)
	if err != nil || amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		return fmt.Errorf("%q is not an amount; write it like 2.50", text)
	}
	*v.value = amount
	return nil
}

func (moneyValue) Type() string { return "amount" }

func (v moneyValue) String() string {
	if *v.value == 0 {
		return ""
	}
	return strconv.FormatFloat(*v.value, 'f', -1, 64)
}

var timeLayouts = []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly}

// Time returns a function for pflag's Func that reads a date, a date and time, or a duration that means so long ago.
func Time(value *time.Time) func(string) error {
	return func(text string) error {
		for _, layout := range timeLayouts {
			if parsed, err := time.ParseInLocation(layout, strings.TrimSpace(text), time.Local); err == nil {
				*value = parsed
				return nil
			}
		}

		ago, err := paddock.ParseDuration(strings.TrimSuffix(text, "ago"))
		if err != nil {
			return fmt.Errorf("%.40q is not a time; write it like 2026-01-31, 2026-01-31T09:00:00Z or 2h", text)
		}
		*value = time.Now().Add(-time.Duration(ago))
		return nil
	}
}

// ParseLabels reads the values of --label.
func ParseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, exit.Usagef("the label %q has no value; write KEY=VALUE", pair)
		}
		labels[key] = value
	}
	return labels, nil
}
