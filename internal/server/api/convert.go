package api

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// convertAll converts each element of a list. The result is never nil, so its JSON is never null.
func convertAll[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = convert(element)
	}
	return converted
}

// nonNil replaces a nil list with an empty list, so that its JSON is [] rather than null.
func nonNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// valueOrZero returns an optional request body, or the zero value if the body was left out.
func valueOrZero[T any](optional *T) T {
	if optional == nil {
		var zero T
		return zero
	}
	return *optional
}

// optionalTime converts the zero time to nil.
func optionalTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// guestTime converts a time from a guest, which is untrusted. A time that JSON cannot represent becomes the Unix epoch.
func guestTime(t *timestamppb.Timestamp) time.Time {
	if !t.IsValid() {
		return time.Unix(0, 0).UTC()
	}
	return t.AsTime()
}

// rawPathUnlessUTF8 returns the bytes of a path if a JSON string cannot represent them exactly, and nil otherwise.
func rawPathUnlessUTF8(path []byte) []byte {
	if utf8.Valid(path) {
		return nil
	}
	return path
}

// encodeOutput converts a program's output to a string, in the encoding "base64" or "text".
//
// In text, each invalid byte becomes U+FFFD. If more output will follow and data ends in the middle of a character,
// those last bytes are not replaced but returned as partial, for the caller to put before the next data.
func encodeOutput(encoding string, data []byte, more bool) (text string, partial []byte) {
	if encoding == "base64" {
		return base64.StdEncoding.EncodeToString(data), nil
	}
	if more {
		data, partial = cutPartialRune(data)
	}
	if utf8.Valid(data) {
		return string(data), partial
	}
	return string([]rune(string(data))), partial
}

// cutPartialRune splits an incomplete UTF-8 character off the end of data.
func cutPartialRune(data []byte) (complete, partial []byte) {
	for start := max(len(data)-utf8.UTFMax+1, 0); start < len(data); start++ {
		if utf8.RuneStart(data[start]) && !utf8.FullRune(data[start:]) {
			return data[:start], data[start:]
		}
	}
	return data, nil
}
