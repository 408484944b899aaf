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

const maxText = 4096

func toProto(err error) *faultpb.Fault {
	f := errdefs.From(err)
	return &faultpb.Fault{Code: string(f.Code), Message: Sanitize(f.Message), Hint: Sanitize(f.Hint)}
}

func fromProto(f *faultpb.Fault) *errdefs.Error {
	return &errdefs.Error{Code: errdefs.Code(f.GetCode()), Message: Sanitize(f.GetMessage()), Hint: Sanitize(f.GetHint())}
}

func encode(err error) error {
	if err == nil {
		return nil
	}
	f := toProto(err)
	out := connect.NewError(connect.CodeUnknown, errors.New(f.GetMessage()))
	if detail, err := connect.NewErrorDetail(f); err == nil {
		out.AddDetail(detail)
	}
	return out
}

// PeerError returns the fault that the peer answered with, or nil if the call
// failed without an answer.
func PeerError(err error) *errdefs.Error {
	wire, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	for _, detail := range wire.Details() {
		value, _ := detail.Value()
		if f, ok := value.(*faultpb.Fault); ok {
			return fromProto(f)
		}
	}
	return nil
}

// WriteError answers a plain HTTP call with err.
func WriteError(w http.ResponseWriter, err error) {
	body, _ := proto.Marshal(toProto(err))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(http.StatusUnprocessableEntity)
	_, _ = w.Write(body)
}

// ReadError reads what WriteFault wrote.
func ReadError(res *http.Response) *errdefs.Error {
	var f faultpb.Fault
	body, err := io.ReadAll(io.LimitReader(res.Body, 4*maxText))
	if err != nil || res.StatusCode != http.StatusUnprocessableEntity || proto.Unmarshal(body, &f) != nil {
		return errdefs.New(errdefs.Unavailable, "the sandbox answered with status %d", res.StatusCode)
	}
	return fromProto(&f)
}

// Sanitize makes a peer's words safe for a message: short, valid UTF-8, and free of
// the control characters that would drive a terminal.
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
