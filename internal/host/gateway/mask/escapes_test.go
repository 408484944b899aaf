package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

const secretWithSymbols = "tok+en/With=Signs0123456789=="

func wrap(text string, width int, separator string) string {
	return regexp.MustCompile(fmt.Sprintf(".{%d}", width)).ReplaceAllString(text, "$0"+separator)
}

func toBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// requireMasked checks that an echo is masked, except for the ends of base64, which also encode neighboring bytes.
func requireMasked(t *testing.T, patterns *Patterns, echo string) {
	t.Helper()
	masked := NewMasker(patterns).MaskText("<<" + echo + ">>")
	require.Len(t, masked, len(echo)+4)
	require.Regexp(t, `^<<[^*]{0,4}\*[*\r\n\x00]+[^*]{0,8}>>$`, masked, echo)
}

func TestEchoesInCommonEncodingsAreMasked(t *testing.T) {
	patterns := Compile(secretWithSymbols)
	inHex := hex.EncodeToString([]byte(secretWithSymbols))
	for _, echo := range []string{
		"tok%2Ben/With%3DSigns0123456789%3D%3D", // Python's quote
		"tok%2ben%2fWith%3dSigns0123456789%3d%3d",
		url.QueryEscape(url.QueryEscape(secretWithSymbols)),
		`tok\u002Ben\/With\u003dSigns0123456789\u003D\u003d`,
		`tok\\u002Ben\\\/With\x3dSigns0123456789\075=`,
		"tok&#43;en&#x2F;With&equals;Signs0123456789&amp;#61;&#0061;",
		`tok\u0026#43;en%5C%2FWith%26%2361%3BSigns0123456789==`,
		strings.ToUpper(inHex),
		wrap(inHex, 2, ":"),
		wrap(inHex, 20, "\n"),
		wrap(toBase64(secretWithSymbols), 16, "\r\n"),
		wrap(toBase64("a"+secretWithSymbols), 3, "\n    "),
		wrap(toBase64(secretWithSymbols), 16, `\n`),
		toBase64(url.QueryEscape(secretWithSymbols)),
		toBase64(toBase64(secretWithSymbols)),
		wrap(secretWithSymbols, 1, "\x00"),
	} {
		requireMasked(t, patterns, echo)
	}
	for secret, echo := range map[string]string{
		`a\\%41&amp;\n-secret`: url.QueryEscape(`a\\\\%41&amp;\\n-secret`),
		"clé-secrète":          `cl\u00e9-secr%C3%A8te`,
		"élan-secret":          `\u00e9lan-secret`,
		"two words-a":          "two+words-a",
		"???>>>???>>>":         base64.URLEncoding.EncodeToString([]byte("???>>>???>>>")),
	} {
		requireMasked(t, Compile(secret), echo)
	}
}

// Each backslash could be itself or part of an escape, so a search that explored every combination would never finish.
func TestRunOfBackslashesIsMasked(t *testing.T) {
	length := 20
	if testing.Short() {
		length = 6
	}
	requireMasked(t, Compile(strings.Repeat(`\`, length)), strings.Repeat(`\`, 4*length))
}

// escapeRandomly picks one scheme, and escapes a random subset of text. The scheme's own escape character is always
// escaped.
func escapeRandomly(random *rand.Rand, text string) string {
	formats := [][]string{{"%%%02X", "%%%02x"}, {`\u%04X`, `\u%04x`, `\x%02x`}, {"&#%d;", "&#x%X;", "&#x%04x;"}}
	scheme := formats[random.IntN(len(formats))]
	odds := 1 + random.IntN(8)
	var out strings.Builder
	for _, b := range []byte(text) {
		if b == scheme[0][0] || random.IntN(odds) == 0 {
			fmt.Fprintf(&out, scheme[random.IntN(len(scheme))], b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}

func TestAnyMixOfEscapesIsMaskedWhereverAStreamIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	secrets := []string{secretWithSymbols, secret, `%25\\u0041&#38;x`}
	patterns := map[string]*Patterns{}
	for _, secret := range secrets {
		patterns[secret] = Compile(secret)
	}
	rounds := 400
	if testing.Short() {
		rounds = 40
	}

	for range rounds {
		secret := secrets[random.IntN(len(secrets))]
		start := secret[:MinSecretLength]
		echo := secret[MinSecretLength:]
		for range 1 + random.IntN(maxNesting) {
			echo = escapeRandomly(random, echo)
		}
		noise := make([]byte, random.IntN(200))
		for i := range noise {
			noise[i] = byte(0x80 + random.IntN(0x80))
		}
		masker := NewMasker(patterns[secret])
		sent := string(noise) + start + echo + "."
		got, err := io.ReadAll(masker.MaskStream(&choppedReader{[]byte(sent), []byte{byte(random.IntN(256))}}))
		require.NoError(t, err)
		require.Equal(t, strings.Repeat("*", len(echo))+".", string(got[len(noise)+len(start):]), echo)

		whole := escapeRandomly(random, escapeRandomly(random, secret))
		require.Equal(t, string(noise)+strings.Repeat("*", len(whole)), masker.MaskText(string(noise)+whole), whole)
	}
}

func TestOtherTextIsLeftAlone(t *testing.T) {
	text := `100% &amp; \\\\ %zz &#; &nope; \u12 tok%2Ben/With ` +
		secretWithSymbols[:len(secretWithSymbols)-3] + ` 746f6b %`
	masker := NewMasker(Compile(secretWithSymbols))
	got, err := io.ReadAll(masker.MaskStream(iotest.OneByteReader(strings.NewReader(text))))
	require.NoError(t, err)
	require.Equal(t, text, string(got))
}

func encodeFrame(first byte, payload string) string {
	var f frameReader
	f.writeHeader(first, uint64(len(payload)))
	return f.ready.String() + payload
}

// decodeMessages returns each message, prefixed by its opcode, in the order in which a client would receive them.
func decodeMessages(t *testing.T, data []byte) (messages []string) {
	t.Helper()
	f := newMasker().MaskWebSocket(bytes.NewReader(data)).(*frameReader) //nolint:errcheck // It can parse headers.
	message := ""
	for {
		first, length, err := f.readHeader()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return messages
		}
		payload := make([]byte, length)
		_, err = io.ReadFull(f.source, payload)
		require.NoError(t, err)
		if first&controlBit != 0 {
			messages = append(messages, fmt.Sprintf("%d %s", first&^finalBit, payload))
			continue
		}
		require.Equal(t, message != "", first&^finalBit == opContinuation)
		if message == "" {
			message = fmt.Sprint(first&^finalBit, " ")
		}
		message += string(payload)
		if first&finalBit != 0 {
			messages = append(messages, message)
			message = ""
		}
	}
}

func TestAWebSocketMessageIsMaskedAcrossItsFrames(t *testing.T) {
	const text, binary, ping = 1, 2, 9
	stars := strings.Repeat("*", len(secret))
	long := strings.Repeat("x", 70_000)
	stride := 1
	if testing.Short() {
		stride = 11
	}
	for cut := 0; cut <= len(secret); cut += stride {
		sent := encodeFrame(text, secret[:cut]) +
			encodeFrame(finalBit|ping, secret) +
			encodeFrame(opContinuation, "") +
			encodeFrame(opContinuation, secret[cut:]+"!"+secret[:cut]) +
			encodeFrame(finalBit, secret[cut:]) +
			encodeFrame(finalBit|binary, long+secret+long[:200]) +
			encodeFrame(finalBit|text, "") +
			encodeFrame(text, secret[:9]) +
			encodeFrame(finalBit, "") +
			encodeFrame(finalBit|text, secret[:9])
		got, err := io.ReadAll(newMasker().MaskWebSocket(&choppedReader{[]byte(sent), []byte{byte(cut), 255}}))
		require.NoError(t, err)
		require.Equal(t, []string{
			"9 " + stars, "1 " + stars + "!" + stars, "2 " + long + stars + long[:200],
			"1 ", "1 " + secret[:9], "1 " + secret[:9],
		}, decodeMessages(t, got), cut)
	}

	compressed := encodeFrame(finalBit|0x40|text, "compressed")
	_, err := io.ReadAll(newMasker().MaskWebSocket(strings.NewReader(compressed)))
	require.ErrorIs(t, err, errUnreadableFrame)
}
