// Package textfile reads small text files as people really save them.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxSize is the largest file that is read.
const MaxSize = 4 << 20

// Read returns a file as UTF-8 with LF line endings.
func Read(name string) (string, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return ReadFrom(f, name)
}

// ReadFrom is Read for a stream, which name stands for in errors.
func ReadFrom(f io.Reader, name string) (string, error) {
	content, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return "", err
	}
	if len(content) > MaxSize {
		return "", fmt.Errorf("%s is over the limit of %d MiB; check that it is the right file", name, MaxSize>>20)
	}
	text, err := Decode(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// Decode takes UTF-8 or, with its byte order mark, UTF-16, and any line endings.
func Decode(content []byte) (string, error) {
	text := string(content)
	for mark, order := range map[string]binary.ByteOrder{"\xff\xfe": binary.LittleEndian, "\xfe\xff": binary.BigEndian} {
		if !bytes.HasPrefix(content, []byte(mark)) {
			continue
		}
		units := make([]uint16, len(content)/2)
		if _, err := binary.Decode(content, order, units); err != nil || len(content)%2 != 0 {
			return "", errors.New("it is UTF-16 that has been cut short; save it again")
		}
		text = string(utf16.Decode(units))
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", i+1)
		}
	}
	return text, nil
}
