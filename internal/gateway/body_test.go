package gateway_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// send makes a request with these headers, which are given as names and values.
func (r *rig) send(method, path, body string, header ...string) (status int, reply string, replyHeader http.Header) {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), method, r.url+path, strings.NewReader(body))
	r.ok(err)
	req.Header.Set("Authorization", "Bearer "+clientKey)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	r.ok(err)
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), resp.Header
}

func TestCompressedRequests(t *testing.T) {
	t.Parallel()
	for name, compressor := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":         func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate":      func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"deflate-bare": func(w io.Writer) io.WriteCloser { z, _ := flate.NewWriter(w, 1); return z },
		"br":           func(w io.Writer) io.WriteCloser { return brotli.NewWriterLevel(w, 1) },
		"zstd":         func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, formats[1], false)
			r.start()
			post := func(body string, cut int) int {
				var packed bytes.Buffer
				w := compressor(&packed)
				_, _ = io.WriteString(w, body)
				r.ok(w.Close())
				status, _, _ := r.send(http.MethodPost, "/v1/responses", packed.String()[:packed.Len()-cut], "Content-Encoding", strings.TrimSuffix(name, "-bare"))
				return status
			}
			const body = `{"model":"m","input":"hello"}`
			r.equal("the status", post(body, 0), http.StatusOK)
			r.equal("the provider's request", r.provider.last(), body)
			r.equal("its encoding", r.provider.headers[0].Get("Content-Encoding"), "")
			r.equal("the status of a cut body", post(body, 12), http.StatusBadRequest)
			r.equal("the status of a large body", post(body+strings.Repeat(" ", 32<<20), 0), http.StatusRequestEntityTooLarge)
			status, _, _ := r.send(http.MethodPost, "/v1/responses", body, "Content-Encoding", "lzma")
			r.equal("the status of an unknown encoding", status, http.StatusUnsupportedMediaType)
		})
	}
}

func TestWebSocketIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[1], false)
	r.start()
	for _, path := range []string{"/v1/responses", "/responses", "/v1/realtime", "/mcp", "/other"} {
		status, _, _ := r.send(http.MethodGet, path, "", "Connection", "Upgrade", "Upgrade", "WebSocket")
		r.equal(path, status, http.StatusUpgradeRequired)
	}
	r.equal("requests to the provider", r.provider.count(), 0)
}
