package httpx

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// SetHeaders sets the fields that a user has configured. Its errors show no value, which may be a secret.
func SetHeaders(header http.Header, fields map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := strings.TrimSpace(fields[name])
		if !httpguts.ValidHeaderFieldName(name) {
			// Past a colon or a space, the name is probably a value.
			shown := name[:strings.IndexAny(name+" ", ": ")]
			return fmt.Errorf("the header name that starts with %q is not valid; use letters, digits and hyphens", shown)
		} else if !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the value of the header %s has a line break or a control character; remove it", name)
		}
		header.Set(name, value)
	}
	return nil
}
