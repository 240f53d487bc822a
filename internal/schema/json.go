package schema

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// Limits on JSON that a model or a server wrote.
const (
	MaxBytes = 4 << 20
	MaxDepth = 64
	// Exact arithmetic on 1e999999999 would take minutes.
	maxDigits, maxExponentDigits = 400, 3
)

// Parse reads one JSON value, with numbers as [json.Number]. It rejects a
// repeated key, since a validator and a service might each believe another one.
func Parse(text string) (any, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB", MaxBytes>>20)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	value, err := parseValue(decoder, MaxDepth)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("it ends too early")
	}
	if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the value")
	}
	return value, nil
}

func parseValue(decoder *json.Decoder, depth int) (any, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(token.String()), "e")
		if len(token) > maxDigits || len(strings.TrimLeft(exponent, "+-0")) > maxExponentDigits {
			return nil, fmt.Errorf("a number has more than %d digits or an exponent above 999", maxDigits)
		}
	case json.Delim:
		if depth == 0 {
			return nil, fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)
		}
		if token == '{' {
			return parseObject(decoder, depth-1)
		}
		return parseArray(decoder, depth-1)
	}
	return token, nil
}

func parseObject(decoder *json.Decoder, depth int) (any, error) {
	object := map[string]any{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		if _, repeated := object[key]; repeated {
			return nil, fmt.Errorf("the key %q appears twice", key)
		}
		if object[key], err = parseValue(decoder, depth); err != nil {
			return nil, err
		}
	}
	_, err := decoder.Token()
	return object, err
}

func parseArray(decoder *json.Decoder, depth int) (any, error) {
	array := []any{}
	for decoder.More() {
		item, err := parseValue(decoder, depth)
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := decoder.Token()
	return array, err
}

// Digest hashes values from [Parse], so that equal ones agree whatever their
// spacing, key order or spelling of numbers. Digests are journaled, so the
// method cannot change.
func Digest(values ...any) string {
	sum := sha256.Sum256(appendCanonical(make([]byte, 0, 128), values))
	return hex.EncodeToString(sum[:16])
}

// DigestText is [Digest] of text that may or may not be JSON.
func DigestText(name, text string) string {
	if value, err := Parse(text); err == nil {
		return Digest(name, value)
	}
	return Digest(name, nil, text)
}

// Exact spells a number from [Parse] in one way: as an integer, or as a fraction.
func Exact(number json.Number) string {
	if n, err := number.Int64(); err == nil {
		return strconv.FormatInt(n, 10)
	}
	exact, _ := new(big.Rat).SetString(number.String())
	return exact.RatString()
}

func appendCanonical(out []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		out = append(out, '{')
		for _, key := range slices.Sorted(maps.Keys(value)) {
			out = appendCanonical(appendCanonical(out, key), value[key])
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for _, item := range value {
			out = appendCanonical(out, item)
		}
		return append(out, ']')
	case string:
		return append(append(strconv.AppendInt(append(out, 's'), int64(len(value)), 10), ':'), value...)
	case json.Number:
		return append(append(append(out, 'n'), Exact(value)...), ';')
	}
	return fmt.Appendf(out, "%v;", value)
}

// Unmarshal is [json.Unmarshal], except that a number that lands in an interface
// value keeps every digit, as a [json.Number].
func Unmarshal(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(v)
}
