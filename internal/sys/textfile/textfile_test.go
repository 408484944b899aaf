package textfile

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDecodeGivesTheSameTextHoweverItWasSaved(t *testing.T) {
	for name, saved := range map[string]string{
		"LF":                   "é\nb",
		"CRLF":                 "é\r\nb",
		"CR":                   "é\rb",
		"UTF-8 with a BOM":     "\ufeffé\r\nb",
		"little-endian UTF-16": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00",
		"big-endian UTF-16":    "\xfe\xff\x00\xe9\x00\n\x00b",
	} {
		text, err := Decode([]byte(saved))
		require.NoError(t, err, name)
		require.Equal(t, "é\nb", text, name)
	}
}

func TestDecodeKeepsShortFiles(t *testing.T) {
	for saved, want := range map[string]string{"": "", "a": "a", "é": "é", "\ufeff": "", "\xff\xfe": ""} {
		text, err := Decode([]byte(saved))
		require.NoError(t, err)
		require.Equal(t, want, text)
	}
}

func TestDecodeRefusesOtherEncodings(t *testing.T) {
	for saved, cause := range map[string]string{
		"a\n\xe9":       "line 2 is not UTF-8", // Latin-1
		"\ufeffa\n\xe9": "line 2 is not UTF-8", // Latin-1 after a UTF-8 BOM
		"a\x00b\x00":    "line 1 is not UTF-8", // UTF-16 with no BOM
	} {
		_, err := Decode([]byte(saved))
		require.ErrorContains(t, err, cause)
	}
}

func TestParseEnv(t *testing.T) {
	env, err := ParseEnv(`
# a comment
  export A = plain value  # a note
B=pa$$word#1
C="two
lines \"quoted\" \$HOME\n" # a note
D='\n "as is" # here'
E=
F= # nothing
G=#hash
URL=https://example.com/?a=b
export=1
A2=first
A2=last`)
	require.NoError(t, err)
	require.Equal(t, map[string]string{
		"A":      "plain value",
		"B":      "pa$$word#1",
		"C":      "two\nlines \"quoted\" $HOME\n",
		"D":      `\n "as is" # here`,
		"E":      "",
		"F":      "",
		"G":      "#hash",
		"URL":    "https://example.com/?a=b",
		"export": "1",
		"A2":     "last",
	}, env)
}

func TestParseEnvNamesTheLineButNotItsValue(t *testing.T) {
	for text, cause := range map[string]string{
		"A=1\nhunter2":              "line 2 is not",
		"A=\"1\n2\"\n\nB=\"hunter2": "line 4: the value of B",
		"A='x' hunter2":             "closing '",
		"=hunter2":                  "line 1",
	} {
		_, err := ParseEnv(text)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
