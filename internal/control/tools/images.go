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

// An image that a model's API refuses makes every later request in the conversation fail. So these are the strictest of
// the providers' limits.
const (
	maxImageSize = 3_750_000 // 5 MB in base64
	maxImageSide = 8000      // pixels
	// The last two apply to all the images of one result.
	maxImages         = 8
	maxTotalImageSize = 6_000_000

	megabyte = 1_000_000
)

type imageFormat struct {
	decodeConfig func(io.Reader) (image.Config, error)
	// endMarker is missing from a file that has not been completely written.
	endMarker string
}

var imageFormats = map[string]imageFormat{
	"image/png":  {decodeConfig: png.DecodeConfig, endMarker: "IEND"},
	"image/jpeg": {decodeConfig: jpeg.DecodeConfig, endMarker: "\xff\xd9"},
}

// imageSet holds the images of one result.
type imageSet struct {
	items []paddock.ToolContent
	size  int
}

// add validates and adds an image, and returns its description. It reads only the header, because a guest could craft
// pixels that take any amount of memory and time to decode.
func (s *imageSet) add(data []byte) (description string, err error) {
	mediaType := http.DetectContentType(data)
	format, known := imageFormats[mediaType]
	if !known {
		return "", modelErrorf("It is not a PNG or a JPEG. Convert it with run_code.")
	}

	config, err := format.decodeConfig(bytes.NewReader(data))
	if len(data) > maxImageSize || max(config.Width, config.Height) > maxImageSide {
		return "", modelErrorf("It is over the limit of %.2f MB, or of %d pixels a side. Make a smaller copy with run_code.",
			float64(maxImageSize)/megabyte, maxImageSide)
	}
	if err != nil || !bytes.Contains(data, []byte(format.endMarker)) {
		return "", modelErrorf("It is damaged or incomplete. Create it again.")
	}
	if len(s.items) == maxImages || s.size+len(data) > maxTotalImageSize {
		return "", modelErrorf("One result holds %d images, of %d MB in total. Show fewer at a time.",
			maxImages, maxTotalImageSize/megabyte)
	}

	s.items = append(s.items, paddock.ToolContent{Type: "image", Data: data, MIMEType: mediaType})
	s.size += len(data)
	formatName := strings.ToUpper(strings.TrimPrefix(mediaType, "image/"))
	return fmt.Sprintf("%s, %d by %d pixels", formatName, config.Width, config.Height), nil
}
