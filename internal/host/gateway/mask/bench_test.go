package mask

import (
	"bytes"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"testing"
)

func BenchmarkStream(b *testing.B) {
	const size = 1 << 20
	random := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	repeat := func(text string) []byte { return bytes.Repeat([]byte(text), size/len(text)) }
	for _, c := range []struct {
		name string
		data []byte
	}{
		{"binary", random},
		{"backslashes", repeat(`\`)},
		{"zeros", make([]byte, size)},
		{"base64", []byte(base64.StdEncoding.EncodeToString(random))[:size]},
		{"events", repeat(`data: {"type":"content_block_delta","delta":` +
			`{"text":"Run the \"tests\" again, and see.\n"}}` + "\n\n")},
		{"html", repeat(`<li><a href="/search?q=some%20words&amp;page=2">` +
			`The second page of results &raquo;</a></li>` + "\n")},
	} {
		b.Run(c.name, func(b *testing.B) {
			masker := NewMasker(Compile("sk-ant-api03-Zx8Qw2Lm9Vb4Nc7Rt1Yp6Hs3Kd5Fg0J"))
			buffer := make([]byte, 64<<10)
			b.SetBytes(size)
			for b.Loop() {
				_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, masker.MaskStream(bytes.NewReader(c.data)), buffer)
			}
		})
	}
}
