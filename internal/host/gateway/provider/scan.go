package provider

import (
	"bufio"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the largest window that RFC 9659 lets a zstd body require.
const maxZstdWindow = 8 << 20

// unreadableBody returns the error for a body that cannot be inspected. problem completes the sentence "its body ...".
func unreadableBody(problem string) error {
	return &WebAccessError{"its body " + problem + ", so it may turn on the provider's web tools unseen"}
}

// scanBody reads as much of a request's body as it needs. It returns a *WebAccessError, or nil if the body may pass.
func scanBody(header http.Header, body io.Reader) error {
	coding := strings.ToLower(strings.TrimSpace(strings.Join(header.Values("Content-Encoding"), ",")))
	decompressed, err := decompress(coding, body)
	if err != nil {
		return unreadableBody(fmt.Sprintf("cannot be decompressed as %.40q", coding))
	}

	source := bufio.NewReaderSize(decompressed, 32<<10)
	first, ok := skipSpace(source)
	if !ok {
		return nil
	}
	if first == '{' || first == '[' {
		return scanJSON(source)
	}

	contentType := strings.ToLower(strings.Join(header.Values("Content-Type"), ","))
	if strings.Contains(contentType, "proto") {
		return unreadableBody("is in protobuf")
	}
	isUTF16 := first == 0 || first >= 0xfe
	isComment := first == '/' || first == '#'
	if isUTF16 || isComment {
		return unreadableBody("is not plain JSON")
	}

	// Other formats pass, because chat and mail services also have paths that end in /messages, and accept forms.
	return nil
}

//nolint:wrapcheck // The caller replaces the error.
func decompress(coding string, body io.Reader) (io.Reader, error) {
	switch coding {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(body)
	case "zstd":
		// With a concurrency of 1, the decoder starts no goroutines, so it need not be closed.
		return zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	}
	return nil, errors.ErrUnsupported
}

// skipSpace discards white space and UTF-8 byte order marks, and peeks at the next byte. It returns false if there is
// none. A read error is not lost by that, because delayedTee.finish reports it.
func skipSpace(source *bufio.Reader) (byte, bool) {
	for {
		next, err := source.Peek(1)
		if err != nil {
			return 0, false
		}
		if strings.IndexByte(" \t\r\n\v\f\xef\xbb\xbf", next[0]) < 0 {
			return next[0], true
		}
		_, _ = source.Discard(1) // The byte is buffered, so this cannot fail.
	}
}

// scanJSON checks every field of a stream of JSON values. It refuses anything but strict JSON, because some providers
// accept single quotes and comments. A duplicate key is checked each time, so it does not matter which of the values
// the provider uses.
func scanJSON(source *bufio.Reader) error {
	decoder := jsontext.NewDecoder(&truncatingReader{source: source},
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	scanner := jsonScanner{decoder: decoder}
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return unreadableBody("is not valid JSON")
		}
		if err := scanner.checkToken(token); err != nil {
			return err
		}
	}
}

type jsonScanner struct {
	decoder *jsontext.Decoder
	// keys holds the current key of each open object, outermost first.
	keys []string
}

func (s *jsonScanner) checkToken(token jsontext.Token) error {
	switch token.Kind() {
	case '{':
		if err := checkField(s.keys, ""); err != nil {
			return err
		}
		s.keys = append(s.keys, "")
	case '}':
		s.keys = s.keys[:len(s.keys)-1]
	case '"':
		if s.justReadKey() {
			return s.setKey(token.String())
		}
		return checkField(s.keys, token.String())
	case 't', '0': // These are the kinds of true and of every number.
		return checkField(s.keys, "")
	default:
	}
	return nil
}

// justReadKey reports whether the latest string token was an object's key rather than a value.
func (s *jsonScanner) justReadKey() bool {
	container, tokenCount := s.decoder.StackIndex(s.decoder.StackDepth())
	return container == '{' && tokenCount%2 == 1
}

// setKey records the key of the innermost object, and skips its value if that is the user's own data.
func (s *jsonScanner) setKey(key string) error {
	last := len(s.keys) - 1
	s.keys[last] = normalizeKey(key)

	// The user names a prompt's variables, and the provider fetches their URLs whatever they are called.
	isUserData := userDataKeys[s.keys[last]] && last > 0 && s.keys[last-1] != "variables"
	if !isUserData {
		return nil
	}
	if err := s.decoder.SkipValue(); err != nil {
		return unreadableBody("is not valid JSON")
	}
	return nil
}
