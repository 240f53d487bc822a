// Package content turns the bytes that a tool returned into a result that a
// model can take, or into a response that failure rules can read.
package content

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// Result gives text as UTF-8 and an image as media, and describes anything else.
// The bytes count for more than the declared type, which may be empty.
func Result(data []byte, declared string) route.Result {
	mediaType, params, _ := mime.ParseMediaType(declared)
	if IsText(data) {
		return route.Result{Text: strings.TrimPrefix(string(data), "\ufeff")}
	}
	sniffed, _, _ := strings.Cut(http.DetectContentType(data), ";")
	switch sniffed {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return route.Result{
			Text:  fmt.Sprintf("[%s, %d bytes]", sniffed, len(data)),
			Media: []model.Media{{Type: sniffed, Data: data}},
		}
	}
	if encoding, err := htmlindex.Get(params["charset"]); err == nil {
		if decoded, err := encoding.NewDecoder().Bytes(data); err == nil && IsText(decoded) {
			return route.Result{Text: strings.TrimPrefix(string(decoded), "\ufeff")}
		}
	}
	if strings.HasPrefix(sniffed, "text/") && bytes.IndexByte(data, 0) < 0 {
		return route.Result{Text: strings.ToValidUTF8(string(data), "\ufffd")}
	}
	return route.Result{Text: fmt.Sprintf("[binary data, not shown: %s, %d bytes]", cmp.Or(mediaType, sniffed), len(data))}
}

// IsText reports whether data is text in UTF-8.
func IsText(data []byte) bool {
	return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 && !bytes.HasPrefix(data, []byte("%PDF-"))
}

// Response presents a body as a tool's HTTP 200, so that failure rules can read a reply
// whose protocol has no status.
func Response(body []byte) failure.Response {
	return failure.Response{From: failure.Tool, Status: http.StatusOK, Body: body}
}
