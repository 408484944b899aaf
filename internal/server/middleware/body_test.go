package middleware

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

func TestReadJSONEnforcesItsLimits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		body string
		want errdefs.Code
	}{
		"at the depth limit":      {body: strings.Repeat("[", maxDepth)},
		"over the depth limit":    {body: strings.Repeat("[", maxDepth+1), want: errdefs.TooLarge},
		"many shallow arrays":     {body: strings.Repeat("[]", 2*maxDepth)},
		"too many values":         {body: strings.Repeat("0,", maxValues), want: errdefs.TooLarge},
		"punctuation in a string": {body: `"\"` + strings.Repeat("[,", maxValues) + `"`},
		"not UTF-8":               {body: "\"caf\xe9\"", want: errdefs.Invalid},
	} {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("\ufeff"+c.body))
		body, err := ReadJSON(httptest.NewRecorder(), req)
		if c.want != "" {
			assert.True(t, errdefs.Is(err, c.want), "%s: %v", name, err)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, c.body, string(body), name)
	}
}

func TestReadBodyEnforcesItsLimitWithOrWithoutAContentLength(t *testing.T) {
	t.Parallel()
	for _, contentLength := range []int64{5, -1} {
		read := func(limit int64) error {
			req := httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/", strings.NewReader("12345"))
			req.ContentLength = contentLength
			_, err := ReadBody(httptest.NewRecorder(), req, limit)
			return err
		}
		require.NoError(t, read(5))
		require.True(t, errdefs.Is(read(4), errdefs.TooLarge))
	}
}
