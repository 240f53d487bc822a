package gateway

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// maxBody is the most bytes in a request's body, both as it is sent and once decompressed.
const maxBody = 32 << 20

// decompressors holds a reader for each Content-Encoding. None needs to be closed.
var decompressors = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    gunzip,
	"x-gzip":  gunzip,
	"deflate": inflate,
	"br":      func(body io.Reader) (io.Reader, error) { return brotli.NewReader(body), nil }, //nolint:unparam // The others can fail.
	"zstd": func(body io.Reader) (io.Reader, error) {
		// With a concurrency of one, the decoder starts no goroutine.
		return zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBody))
	},
}

func gunzip(body io.Reader) (io.Reader, error) { return gzip.NewReader(body) }

// inflate reads "deflate". HTTP means the zlib format by that, but some clients leave out its header.
func inflate(body io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(body)
	if start, _ := buffered.Peek(2); len(start) == 2 && start[0]&0x0f == 8 && (int(start[0])<<8|int(start[1]))%31 == 0 {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

// openBody makes a request read as if it had been sent uncompressed, and limits its size. It
// answers the request itself if it cannot.
func openBody(w http.ResponseWriter, r *http.Request) bool {
	if r.ContentLength > maxBody {
		tooLarge(w, r)
		return false
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	encoding := strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ", "))
	if encoding == "" || encoding == "identity" || r.ContentLength == 0 {
		return true
	}
	decompress := decompressors[encoding]
	if decompress == nil {
		w.Header().Set("Accept-Encoding", "gzip, deflate, zstd, br")
		WriteError(w, r, http.StatusUnsupportedMediaType, fmt.Sprintf("the Content-Encoding %.40q cannot be read; use one of gzip, deflate, zstd and br, or none", encoding))
		return false
	}
	plain, err := decompress(r.Body)
	if err != nil {
		unreadable(w, r, err)
		return false
	}
	r.Body, r.ContentLength = http.MaxBytesReader(w, io.NopCloser(plain), maxBody), -1
	r.Header = r.Header.Clone()
	r.Header.Del("Content-Encoding")
	return true
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// readBody answers the request itself if it cannot.
func readBody(w http.ResponseWriter, r *http.Request) (string, bool) {
	var body strings.Builder
	body.Grow(int(min(max(r.ContentLength, 0), 1<<20)))
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	_, err := io.CopyBuffer(&body, r.Body, buffer[:])
	if err != nil {
		unreadable(w, r, err)
	}
	return body.String(), err == nil
}

func unreadable(w http.ResponseWriter, r *http.Request, err error) {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		tooLarge(w, r)
		return
	}
	WriteError(w, r, http.StatusBadRequest, "the request's body cannot be read: "+err.Error())
}

func tooLarge(w http.ResponseWriter, r *http.Request) {
	WriteError(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than the limit of %d MiB; send less", maxBody>>20))
}
