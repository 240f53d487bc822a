package openapi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// mark includes or excludes the operations that match any of a list's patterns. One that matches
// nothing is an error, since a misspelt exclusion would offer the very tool that it was meant to keep back.
func (a *API) mark(list string, patterns []string, included bool) error {
	for _, pattern := range patterns {
		glob, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(pattern)), `\*`, ".*") + "$")
		matched := false
		for _, o := range a.operations {
			if err == nil && slices.ContainsFunc(o.labels(), glob.MatchString) {
				o.Included, matched = included, true
			}
		}
		if !matched {
			return fmt.Errorf("%q under %s matches no operation; the nearest is %q", clip(pattern, 100), list, a.nearest(pattern))
		}
	}
	return nil
}

// labels are the texts by which a pattern can match the operation.
func (o *Operation) labels() []string {
	labels := []string{o.Name, o.String()}
	if o.ID != "" {
		labels = append(labels, o.ID)
	}
	for _, tag := range o.Tags {
		labels = append(labels, "tag:"+tag)
	}
	return labels
}

func (a *API) nearest(pattern string) (best string) {
	least := 0
	for _, o := range a.operations {
		for _, label := range o.labels() {
			distance := levenshtein.ComputeDistance(strings.ToLower(clip(pattern, 100)), strings.ToLower(clip(label, 100)))
			if best == "" || distance < least {
				best, least = label, distance
			}
		}
	}
	return best
}

// samplePatterns shows each kind of pattern on one of a document's operations.
func samplePatterns(operations []*Operation) string {
	o := operations[len(operations)/2]
	samples := fmt.Sprintf("%s, %q", o.Name, o.String()+"*")
	if len(o.Tags) > 0 {
		samples += fmt.Sprintf(", %q", "tag:"+o.Tags[0])
	}
	return samples
}

// clip shortens text to at most a number of bytes.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-len("…")], "") + "…"
}
