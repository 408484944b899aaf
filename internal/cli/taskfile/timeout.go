package taskfile

import (
	"regexp"
	"strconv"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

var (
	clock        = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)
	shortClock   = regexp.MustCompile(`^\d+:\d\d$`)
	thousands    = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	partOfDay    = regexp.MustCompile(`^0[.,]\d{5,}$`) // a time in a cell that has lost its format
	decimalComma = regexp.MustCompile(`^\d+,\d{1,2}$`)
	exponent     = regexp.MustCompile(`^\d+(?:\.\d+)?[eE][+-]?\d{1,2}$`)
)

func readTimeout(v value) (paddock.Duration, error) {
	text, err := v.name()
	switch {
	case err != nil:
		return 0, v.wrongType(`seconds, or a string like "5m"`)
	case strings.HasPrefix(text, "-"):
		return 0, invalid("%.40q is negative", text).WithHint("write it like 90s or 5m")
	case exponent.MatchString(text):
		seconds, _ := strconv.ParseFloat(text, 64)
		text = strconv.FormatFloat(seconds, 'f', -1, 64)
	case v.kind() == '0': // JSON's numbers have one meaning
	case clock.MatchString(text):
		text = clock.ReplaceAllString(text, "${1}h${2}m${3}s")
	case shortClock.MatchString(text):
		return 0, invalid("%.40q may be hours and minutes, or minutes and seconds", text).WithHint("write it like 5m, 5h or 0:05:00")
	case thousands.MatchString(text):
		return 0, invalid("%q may have thousands or decimals", text).WithHint("write it like 1500 or 1.5s")
	case partOfDay.MatchString(text):
		return 0, invalid("%.40q may be seconds, or a spreadsheet's part of a day", text).WithHint("write it like 90s or 5m")
	case decimalComma.MatchString(text):
		text = strings.Replace(text, ",", ".", 1)
	}
	return paddock.ParseDuration(text)
}
