package httpx

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/belay/belay/failure"
)

// MaxBody is the most bytes read of one response, once decompressed.
const MaxBody = 16 << 20

// ReadBody reads and closes a response's body. Its error is a *failure.Error.
func ReadBody(resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	body, err := readAll(resp)
	switch {
	case err != nil:
		return nil, &failure.Error{Class: failure.Transient, Rule: "cut-body", Status: resp.StatusCode, Err: err,
			Message: fmt.Sprintf("HTTP %d: the response broke off: %s", resp.StatusCode, cause(err))}
	case len(body) > MaxBody:
		return nil, TooLarge(resp.StatusCode)
	}
	return body, nil
}

func readAll(resp *http.Response) ([]byte, error) {
	var body io.Reader = resp.Body
	// The transport decompresses only if it chose Accept-Encoding itself.
	if strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		unzipped, err := gzip.NewReader(body)
		if errors.Is(err, io.EOF) { // There is no body, as after a HEAD.
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		body = unzipped
	}
	return io.ReadAll(io.LimitReader(body, MaxBody+1))
}

// TooLarge returns the failure of a response of more than [MaxBody] bytes. The status
// is 0 if there was none.
func TooLarge(status int) *failure.Error {
	return &failure.Error{Class: failure.Permanent, Rule: "too-large", Status: status,
		Message: fmt.Sprintf("the response is larger than the limit of %d MiB; ask for less", MaxBody>>20)}
}
