package audit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHost(t *testing.T) {
	for target, want := range map[string]string{
		"GET https://example.com/path":              "example.com",
		"POST http://example.com:8080/a b":          "example.com",
		"GET https://example.com/to/https://other/": "example.com",
		"CONNECT https://example.com":               "example.com",
		"GET http://[2001:db8::1]:81/":              "2001:db8::1",
		"tcp://example.com:22":                      "example.com",
		"udp://203.0.113.1:53":                      "203.0.113.1",
		"a lookup of example.com":                   "example.com",
		"a packet to 2001:db8::1":                   "2001:db8::1",
		"example.com":                               "example.com",
		"":                                          "",
	} {
		require.Equal(t, want, (&Event{Target: target}).Host(), target)
	}
}

func TestContentIsTruncatedBetweenCharacters(t *testing.T) {
	content := Content{}.Add("out", []byte("ab"+strings.Repeat("語", MaxContent)))
	require.Len(t, content["out"], MaxContent-2)
}
