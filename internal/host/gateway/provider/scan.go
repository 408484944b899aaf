package provider

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxWindow is the most memory that RFC 9659 lets a zstd body ask for.
const maxWindow = 8 << 20

func unreadable(why string) error {
	return &Reach{"its body " + why + ", so it may turn on the provider's web tools unseen"}
}

// scan reads a request's body as far as it needs to. It returns a *Reach, or nil if the body may pass.
func scan(header http.Header, body io.Reader) error {
	coding := strings.ToLower(strings.TrimSpace(strings.Join(header.Values("Content-Encoding"), ",")))
	plain, err := decompress(coding, body)
	if err != nil {
		return unreadable(fmt.Sprintf("cannot be decompressed as %.40q", coding))
	}
	source := bufio.NewReaderSize(plain, 32<<10)
	start := skipSpace(source)
	contentType := strings.ToLower(strings.Join(header.Values("Content-Type"), ","))
	switch {
	case len(start) == 0:
		return nil
	case start[0] == '{' || start[0] == '[':
		return scanJSON(source)
	case strings.Contains(contentType, "proto"):
		return unreadable("is in protobuf")
	case bytes.ContainsAny(start, "\x00/#") || start[0] >= 0xfe: // UTF-16, or a comment before the JSON
		return unreadable("is not plain JSON")
	}
	// Chat and mail services have paths that end in /messages too, and take forms.
	return nil
}

func decompress(coding string, body io.Reader) (io.Reader, error) {
	switch coding {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(body)
	case "zstd":
		// With one thread it holds nothing that must be closed.
		return zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	}
	return nil, errors.ErrUnsupported
}

// skipSpace drops white space and byte order marks, and returns the next byte if there is one.
func skipSpace(source *bufio.Reader) []byte {
	for {
		next, _ := source.Peek(1) // the caller of scan has seen any error
		if len(next) == 0 || strings.IndexByte(" \t\r\n\v\f\xef\xbb\xbf", next[0]) < 0 {
			return next
		}
		_, _ = source.Discard(1) // it has been buffered
	}
}

// scanJSON refuses what is not strict JSON, since some providers accept single quotes and comments.
// A key that is given twice is judged each time, so it does not matter which the provider takes.
func scanJSON(source *bufio.Reader) error {
	decoder := jsontext.NewDecoder(&clipped{source: source},
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	// keys has the present key of each object that is open.
	var keys []string
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unreadable("is not valid JSON")
		}
		switch kind := token.Kind(); {
		case kind == '}':
			keys = keys[:len(keys)-1]
		case kind == '{':
			err = checkField(keys, "")
			keys = append(keys, "")
		case kind == '"' && isKey(decoder):
			keys[len(keys)-1] = normalKey(token.String())
			if ownData[keys[len(keys)-1]] && len(keys) > 1 && keys[len(keys)-2] != "variables" {
				err = skipValue(decoder)
			}
		case kind == '"':
			err = checkField(keys, token.String())
		case kind == 't' || kind == '0':
			err = checkField(keys, "")
		}
		if err != nil {
			return err
		}
	}
}

// isKey reports whether the string that has just been read is a key.
func isKey(decoder *jsontext.Decoder) bool {
	kind, tokens := decoder.StackIndex(decoder.StackDepth())
	return kind == '{' && tokens%2 == 1
}

func skipValue(decoder *jsontext.Decoder) error {
	if decoder.SkipValue() != nil {
		return unreadable("is not valid JSON")
	}
	return nil
}
