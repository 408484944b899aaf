package tools

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// An image that a model's API refuses fails every later turn of the conversation, so these are the strictest of their limits.
const (
	maxImage  = 3_750_000 // 5 MB in base64
	maxSide   = 8000
	maxImages = 8
	maxAlbum  = 6_000_000
)

var imageFormats = map[string]struct {
	measure func(io.Reader) (image.Config, error)
	end     string
}{"image/png": {png.DecodeConfig, "IEND"}, "image/jpeg": {jpeg.DecodeConfig, "\xff\xd9"}}

// album is the images of one result.
type album struct {
	images []paddock.ToolContent
	size   int
}

// add describes the image that it has added. It does not decode the pixels, which a guest could make cost any amount.
func (a *album) add(data []byte) (about string, err error) {
	kind := http.DetectContentType(data)
	format, known := imageFormats[kind]
	if !known {
		return "", mistakef("It is not a PNG or a JPEG. Convert it with run_code.")
	}
	config, err := format.measure(bytes.NewReader(data))
	switch {
	case len(data) > maxImage || max(config.Width, config.Height) > maxSide:
		return "", mistakef("It is over the limit of %.2f MB, or of %d pixels a side. Make a smaller copy with run_code.", maxImage/1e6, maxSide)
	case err != nil || !bytes.Contains(data, []byte(format.end)):
		return "", mistakef("It is damaged, or has not been written to its end. Make it again.")
	case len(a.images) == maxImages || a.size+len(data) > maxAlbum:
		return "", mistakef("One result holds %d images, of %d MB in all. Show fewer at a time.", maxImages, maxAlbum/1_000_000)
	}
	a.images = append(a.images, paddock.ToolContent{Type: "image", Data: data, MIMEType: kind})
	a.size = a.size + len(data)
	return fmt.Sprintf("%s, %d by %d pixels", strings.ToUpper(strings.TrimPrefix(kind, "image/")), config.Width, config.Height), nil
}
