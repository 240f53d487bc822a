// Package picture makes an image acceptable to model providers.
package picture

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image"
	_ "image/gif" // Providers take this format.
	"image/jpeg"
	"image/png"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // Providers take this format.

	"github.com/belay/belay/model"
)

const (
	// An image within maxSide and maxBytes is one that the strictest of the large providers takes.
	maxSide, maxBytes = 2000, 3 << 20
	// scaledSide is the longer side of an image that has been scaled down.
	scaledSide = 1568
	// maxPixels bounds the memory for decoding, at about 400 MB.
	maxPixels = 100_000_000
)

// Fitted is an image that has been changed for a provider.
type Fitted struct {
	model.Media
	// Note tells a model how the image was scaled, since it may have to name points in the original.
	// It is empty if the image has kept its size.
	Note string
}

var (
	// fitted spares each later request of a conversation the work. A nil value stands for no result.
	fitted, _ = lru.New[[sha256.Size]byte, *Fitted](64)
	// decoding admits one image at a time, because of the memory that each may need.
	decoding sync.Mutex
)

// Readable reports whether media begins as a PNG, JPEG, GIF or WebP image does.
func Readable(media model.Media) bool {
	_, _, err := image.DecodeConfig(bytes.NewReader(media.Data))
	return err == nil
}

// Fit scales down an image that is too large, and corrects a media type that is wrong. It returns nil
// if the image needs neither, or cannot be read. The same image always gives the same bytes.
func Fit(media model.Media) *Fitted {
	config, format, err := image.DecodeConfig(bytes.NewReader(media.Data))
	switch small := max(config.Width, config.Height) <= maxSide && len(media.Data) <= maxBytes; {
	case err != nil, small && media.Type == "image/"+format, int64(config.Width)*int64(config.Height) > maxPixels:
		return nil
	case small:
		return &Fitted{Media: model.Media{Type: "image/" + format, Data: media.Data}}
	}
	key := sha256.Sum256(media.Data)
	decoding.Lock()
	defer decoding.Unlock()
	result, known := fitted.Get(key)
	if !known {
		result = scale(media.Data)
		fitted.Add(key, result)
	}
	return result
}

func scale(data []byte) *Fitted {
	img, format, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	was := img.Bounds().Size()
	longer := max(was.X, was.Y)
	// Halving at most, step by step, keeps thin lines such as those of text, and needs little memory.
	for side := longer; side > scaledSide; {
		side = max(side/2, scaledSide)
		smaller := image.NewRGBA(image.Rect(0, 0, max(1, was.X*side/longer), max(1, was.Y*side/longer)))
		draw.ApproxBiLinear.Scale(smaller, smaller.Bounds(), img, img.Bounds(), draw.Src, nil)
		img = smaller
	}

	result, encoded := new(Fitted), new(bytes.Buffer)
	if now := img.Bounds().Size(); now != was {
		result.Note = fmt.Sprintf("[An image was scaled down from %dx%d to %dx%d pixels.]", was.X, was.Y, now.X, now.Y)
	}
	if format != "jpeg" && png.Encode(encoded, img) == nil && encoded.Len() <= maxBytes/3 {
		result.Media = model.Media{Type: "image/png", Data: encoded.Bytes()}
		return result
	}
	encoded.Reset()
	if jpeg.Encode(encoded, onWhite(img), &jpeg.Options{Quality: 85}) != nil {
		return nil
	}
	result.Media = model.Media{Type: "image/jpeg", Data: encoded.Bytes()}
	return result
}

// onWhite fills in what is transparent, which a JPEG would show as black.
func onWhite(img image.Image) image.Image {
	opaque := image.NewRGBA(img.Bounds())
	draw.Draw(opaque, opaque.Bounds(), image.White, image.Point{}, draw.Src)
	draw.Draw(opaque, opaque.Bounds(), img, img.Bounds().Min, draw.Over)
	return opaque
}
