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

const awkward = "tok+en/With=Signs0123456789=="

func wrap(text string, width int, separator string) string {
	return regexp.MustCompile(fmt.Sprintf(".{%d}", width)).ReplaceAllString(text, "$0"+separator)
}

func inBase64Whole(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// requireHidden allows for the characters at the ends of base64, which a secret shares with its neighbours.
func requireHidden(t *testing.T, secret, echo string) {
	t.Helper()
	masked := NewReply(New(secret)).Text("<<" + echo + ">>")
	require.Len(t, masked, len(echo)+4)
	require.Regexp(t, `^<<[^*]{0,4}\*[*\r\n\x00]+[^*]{0,8}>>$`, masked, echo)
}

func TestEchoesInCommonEncodingsAreMasked(t *testing.T) {
	inHex := hex.EncodeToString([]byte(awkward))
	for _, echo := range []string{
		"tok%2Ben/With%3DSigns0123456789%3D%3D", // Python's quote
		"tok%2ben%2fWith%3dSigns0123456789%3d%3d",
		url.QueryEscape(url.QueryEscape(awkward)),
		`tok\u002Ben\/With\u003dSigns0123456789\u003D\u003d`,
		`tok\\u002Ben\\\/With\x3dSigns0123456789\075=`,
		"tok&#43;en&#x2F;With&equals;Signs0123456789&amp;#61;&#0061;",
		`tok\u0026#43;en%5C%2FWith%26%2361%3BSigns0123456789==`,
		strings.ToUpper(inHex),
		wrap(inHex, 2, ":"),
		wrap(inHex, 20, "\n"),
		wrap(inBase64Whole(awkward), 16, "\r\n"),
		wrap(inBase64Whole("a"+awkward), 3, "\n    "),
		wrap(inBase64Whole(awkward), 16, `\n`),
		inBase64Whole(url.QueryEscape(awkward)),
		inBase64Whole(inBase64Whole(awkward)),
		wrap(awkward, 1, "\x00"),
	} {
		requireHidden(t, awkward, echo)
	}
	for secret, echo := range map[string]string{
		`a\\%41&amp;\n-secret`:  url.QueryEscape(`a\\\\%41&amp;\\n-secret`),
		"clé-secrète":           `cl\u00e9-secr%C3%A8te`,
		"élan-secret":           `\u00e9lan-secret`,
		"two words-a":           "two+words-a",
		"???>>>???>>>":          base64.URLEncoding.EncodeToString([]byte("???>>>???>>>")),
		strings.Repeat(`\`, 20): strings.Repeat(`\`, 80),
	} {
		requireHidden(t, secret, echo)
	}
}

// escapeSome applies one scheme to its own escape character, and to each other character by chance.
func escapeSome(random *rand.Rand, text string) string {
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
	for range 400 {
		secret := []string{awkward, secret, `%25\\u0041&#38;x`}[random.IntN(3)]
		start := secret[:MinSecret]
		echo := secret[MinSecret:]
		for range 1 + random.IntN(maxNesting) {
			echo = escapeSome(random, echo)
		}
		noise := make([]byte, random.IntN(200))
		for i := range noise {
			noise[i] = byte(0x80 + random.IntN(0x80))
		}
		r := NewReply(New(secret))
		sent := string(noise) + start + echo + "."
		got, err := io.ReadAll(r.Stream(&pieces{[]byte(sent), []byte{byte(random.IntN(256))}}))
		require.NoError(t, err)
		require.Equal(t, strings.Repeat("*", len(echo))+".", string(got[len(noise)+len(start):]), echo)

		whole := escapeSome(random, escapeSome(random, secret))
		require.Equal(t, string(noise)+strings.Repeat("*", len(whole)), r.Text(string(noise)+whole), whole)
	}
}

func TestOtherTextIsLeftAlone(t *testing.T) {
	text := `100% &amp; \\\\ %zz &#; &nope; \u12 tok%2Ben/With ` + awkward[:len(awkward)-3] + ` 746f6b %`
	got, err := io.ReadAll(NewReply(New(awkward)).Stream(iotest.OneByteReader(strings.NewReader(text))))
	require.NoError(t, err)
	require.Equal(t, text, string(got))
}

func frame(first byte, payload string) string {
	var f frames
	f.writeHeader(first, uint64(len(payload)))
	return f.ready.String() + payload
}

// messagesOf returns each message after its opcode, in the order in which a client would have them.
func messagesOf(t *testing.T, data []byte) (messages []string) {
	t.Helper()
	f := reply().WebSocket(bytes.NewReader(data)).(*frames) //nolint:errcheck // only for its reader of headers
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
		require.Equal(t, message != "", first&^finalBit == continuation)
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
	for cut := range len(secret) + 1 {
		sent := frame(text, secret[:cut]) + frame(finalBit|ping, secret) + frame(continuation, "") +
			frame(continuation, secret[cut:]+"!"+secret[:cut]) + frame(finalBit, secret[cut:]) +
			frame(finalBit|binary, long+secret+long[:200]) + frame(finalBit|text, "") +
			frame(text, secret[:9]) + frame(finalBit, "") + frame(finalBit|text, secret[:9])
		got, err := io.ReadAll(reply().WebSocket(&pieces{[]byte(sent), []byte{byte(cut), 255}}))
		require.NoError(t, err)
		require.Equal(t, []string{
			"9 " + stars, "1 " + stars + "!" + stars, "2 " + long + stars + long[:200],
			"1 ", "1 " + secret[:9], "1 " + secret[:9],
		}, messagesOf(t, got), cut)
	}
	_, err := io.ReadAll(reply().WebSocket(strings.NewReader(frame(finalBit|0x40|text, "compressed"))))
	require.ErrorIs(t, err, errUnreadableFrame)
}
