package rpc

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/faultpb"
)

// maxText is how many bytes Sanitize keeps.
const maxText = 4096

// errorStatus is the status of a plain HTTP response whose body is an encoded error.
const errorStatus = http.StatusUnprocessableEntity

func toProto(err error) *faultpb.Fault {
	e := errdefs.From(err)
	return &faultpb.Fault{Code: string(e.Code), Message: Sanitize(e.Message), Hint: Sanitize(e.Hint)}
}

func fromProto(encoded *faultpb.Fault) *errdefs.Error {
	return &errdefs.Error{
		Code:    errdefs.Code(encoded.GetCode()),
		Message: Sanitize(encoded.GetMessage()),
		Hint:    Sanitize(encoded.GetHint()),
	}
}

// encodeError converts a handler's error to a Connect error that has the code, the message and the hint as a detail.
func encodeError(err error) error {
	if err == nil {
		return nil
	}
	encoded := toProto(err)
	connectErr := connect.NewError(connect.CodeUnknown, errors.New(encoded.GetMessage()))
	if detail, err := connect.NewErrorDetail(encoded); err == nil {
		connectErr.AddDetail(detail)
	}
	return connectErr
}

// PeerError returns the error that the handler of a failed Connect call returned. It returns nil if the call failed for
// another reason, such as a broken connection.
func PeerError(err error) *errdefs.Error {
	connectErr, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	for _, detail := range connectErr.Details() {
		value, _ := detail.Value() // A detail that cannot be decoded is skipped.
		if encoded, ok := value.(*faultpb.Fault); ok {
			return fromProto(encoded)
		}
	}
	return nil
}

// WriteError responds to a plain HTTP request with an error, for ReadError to decode.
func WriteError(w http.ResponseWriter, err error) {
	body, _ := proto.Marshal(toProto(err)) // This fails only on invalid UTF-8, which Sanitize has replaced.
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(errorStatus)
	_, _ = w.Write(body)
}

// ReadError returns the error in a response that WriteError wrote, or an Unavailable error for any other response.
func ReadError(res *http.Response) *errdefs.Error {
	var encoded faultpb.Fault
	body, err := io.ReadAll(io.LimitReader(res.Body, 4*maxText))
	if err != nil || res.StatusCode != errorStatus || proto.Unmarshal(body, &encoded) != nil {
		return errdefs.New(errdefs.Unavailable, "the sandbox answered with status %d", res.StatusCode)
	}
	return fromProto(&encoded)
}

// Sanitize makes untrusted text safe to show in a message. It shortens the text, and replaces invalid UTF-8 and the
// control characters that could drive the user's terminal.
func Sanitize(s string) string {
	if len(s) > maxText {
		s = s[:maxText] + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}
