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

// read fills the fields from a request. An empty body is an empty object.
func (f fields) read(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON(w, r)
	if err != nil || len(body) == 0 {
		return err
	}
	return f.decode(body)
}

// readJSON returns a body that is one JSON value, or is empty. Its content type is
// required, since a form on another site can't send that one.
func readJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return nil, refusef(http.StatusUnsupportedMediaType, "the body must be JSON; send Content-Type: application/json")
	}
	tooLarge := refusef(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d MiB", maxBody>>20)
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	switch _, overflowed := errors.AsType[*http.MaxBytesError](err); {
	case overflowed:
		return nil, tooLarge
	case errors.Is(err, errSlowBody):
		return nil, refusef(http.StatusRequestTimeout, "%v", err)
	case err != nil:
		return nil, badRequestf("cannot read the body: %v", err)
	case len(bytes.TrimSpace(body)) == 0:
		return nil, nil
	case !utf8.Valid(body):
		return nil, badRequestf("the body is not UTF-8")
	}
	var value json.RawMessage
	if err := json.Unmarshal(body, &value); err != nil {
		return nil, badRequestf("the body is not JSON: %v", err)
	}
	return value, nil
}

// decode is stricter than [json.Unmarshal], which takes a key in any case, and the last of two.
func (f fields) decode(body []byte) error {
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
			if _, isMap := f[key].(*map[string]string); isMap {
				return badRequestf("%q must be an object whose values are strings", key)
			}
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

// reply answers with v, unless there is an error for the handler to return.
func reply(w http.ResponseWriter, v any, err error) error {
	if err == nil {
		writeJSON(w, http.StatusOK, v)
	}
	return err
}

type errorBody struct {
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
}
