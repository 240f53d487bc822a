// Package elapsed reads a length of time, the same way in files, flags and URLs.
package elapsed

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	daysOrWeeks = regexp.MustCompile(`\d*\.?\d+[dw]`)
	spacedUnit  = regexp.MustCompile(` *([a-zµ]+) *`)
	hoursIn     = map[byte]float64{'d': 24, 'w': 7 * 24}
)

// Parse is [time.ParseDuration] with days, weeks and spaces around units, and nothing negative.
func Parse(text string) (time.Duration, error) {
	text = spacedUnit.ReplaceAllString(strings.TrimSpace(text), "$1")
	d, err := time.ParseDuration(daysOrWeeks.ReplaceAllStringFunc(text, inHours))
	_, notNumber := strconv.ParseFloat(text, 64)
	switch {
	case strings.HasPrefix(text, "-"):
		return 0, errors.New("a duration can't be negative; write one such as 30s")
	case err != nil && notNumber == nil:
		return 0, errors.New("a duration needs a unit (ms, s, m, h, d or w), as in 30s")
	case err != nil:
		return 0, errors.New("write a duration such as 250ms, 30s, 1h30m or 7d")
	}
	return d, nil
}

func inHours(part string) string {
	count, err := strconv.ParseFloat(part[:len(part)-1], 64)
	if err != nil {
		count = math.MaxFloat64
	}
	return strconv.FormatFloat(count*hoursIn[part[len(part)-1]], 'f', -1, 64) + "h"
}
