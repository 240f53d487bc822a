package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxBody leaves room for the largest prompt with some of it escaped.
const maxBody = 8 << 20

// refusal is an error with the status that it is to be answered with.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refusef(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func badRequestf(format string, args ...any) error {
	return refusef(http.StatusBadRequest, format, args...)
}

// fields maps each key that a body may have to where its value goes.
type fields map[string]any

// read fills the fields from a request. Its content type is required, since a
// form on another site can't send that one.
func (f fields) read(w http.ResponseWriter, r *http.Request) error {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return refusef(http.StatusUnsupportedMediaType, "the body must be JSON; send Content-Type: application/json")
	}
	tooLarge := refusef(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d MiB", maxBody>>20)
	if r.ContentLength > maxBody {
		return tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	switch _, overflowed := errors.AsType[*http.MaxBytesError](err); {
	case overflowed:
		return tooLarge
	case errors.Is(err, errSlowBody):
		return refusef(http.StatusRequestTimeout, "%v", err)
	case err != nil:
		return badRequestf("cannot read the body: %v", err)
	}
	return f.decode(body)
}

// decode is stricter than [json.Unmarshal], which takes a key in any case, the
// last of two, and text that is not UTF-8. An empty body is an empty object.
func (f fields) decode(body []byte) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	if !utf8.Valid(body) {
		return badRequestf("the body is not UTF-8")
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return badRequestf("the body is not JSON: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return badRequestf("the body must be a JSON object")
	}
	for seen := map[string]bool{}; decoder.More(); {
		token, _ := decoder.Token()
		key, _ := token.(string)
		switch {
		case f[key] == nil:
			return badRequestf("unknown key %.40q; this request takes %s", key, listNames(f))
		case seen[key]:
			return badRequestf("the key %q appears twice", key)
		}
		seen[key] = true
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](decoder.Decode(f[key])); ok {
			return badRequestf("%q must be a %s", key, mismatch.Type)
		}
	}
	return nil
}

// listNames lists the keys or the parameters that a request takes.
func listNames[V any](taken map[string]V) string {
	return cmp.Or(strings.Join(slices.Sorted(maps.Keys(taken)), ", "), "none")
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // The client has gone.
}

type errorBody struct {
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
}
