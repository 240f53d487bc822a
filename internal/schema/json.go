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
	"sync"
	"unicode/utf8"

	"github.com/tidwall/gjson"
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
	if data := []byte(text); !json.Valid(data) {
		return nil, whyInvalid(data)
	}
	return convert(gjson.Parse(text), MaxDepth)
}

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)

func whyInvalid(data []byte) error {
	switch err := json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage)); {
	case err == nil:
		return errors.New("more text follows the value")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it ends too early")
	case strings.Contains(err.Error(), "max depth"):
		return errTooDeep
	default:
		return err
	}
}

func convert(value gjson.Result, depth int) (any, error) {
	switch {
	case value.Type == gjson.String:
		return StringOf(value), nil
	case value.Type == gjson.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(value.Raw), "e")
		if len(value.Raw) > maxDigits || len(strings.TrimLeft(exponent, "+-0")) > maxExponentDigits {
			return nil, fmt.Errorf("a number has more than %d digits or an exponent above 999", maxDigits)
		}
		return json.Number(value.Raw), nil
	case value.Type != gjson.JSON:
		return value.Value(), nil
	case depth == 0:
		return nil, errTooDeep
	case value.IsArray():
		return convertArray(value, depth-1)
	}
	return convertObject(value, depth-1)
}

// StringOf returns the text of a string in valid JSON. It leaves escapes and broken UTF-8 to the
// standard library, which reads them as a tool's own decoding will.
func StringOf(value gjson.Result) string {
	text := value.Str
	if strings.Contains(value.Raw, `\`) || !utf8.ValidString(text) {
		_ = json.Unmarshal([]byte(value.Raw), &text) // It is known to be valid.
	}
	return text
}

func convertObject(value gjson.Result, depth int) (_ any, err error) {
	object := map[string]any{}
	for name, member := range value.ForEach {
		key := StringOf(name)
		if _, repeated := object[key]; repeated {
			return nil, fmt.Errorf("the key %q appears twice", key)
		}
		if object[key], err = convert(member, depth); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func convertArray(value gjson.Result, depth int) (any, error) {
	array := []any{}
	for _, member := range value.ForEach {
		item, err := convert(member, depth)
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	return array, nil
}

// Digest hashes values from [Parse], so that equal ones agree whatever their
// spacing, key order or spelling of numbers. Digests are journaled, so the
// method cannot change.
func Digest(values ...any) string {
	buffer := digestBuffers.Get().(*[]byte)
	defer digestBuffers.Put(buffer)
	*buffer = appendCanonical((*buffer)[:0], values)
	sum := sha256.Sum256(*buffer)
	if cap(*buffer) > maxKeptBuffer {
		*buffer = nil
	}
	return hex.EncodeToString(sum[:16])
}

// maxKeptBuffer keeps one huge value from holding its memory for as long as digests are made.
const maxKeptBuffer = 256 << 10

var digestBuffers = sync.Pool{New: func() any { return new([]byte) }}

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

// Marshal is [json.Marshal], except that it does not escape <, > and & for HTML. JSON
// that is passed through therefore keeps its bytes.
func Marshal(value any) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// JSON is [Marshal] for a value that always encodes, such as text or what came from JSON.
func JSON(value any) json.RawMessage {
	data, _ := Marshal(value)
	return data
}

// Object returns the members of the object that [Parse] finds in text, or nil if it finds none.
func Object(text string) map[string]any {
	value, _ := Parse(text)
	members, _ := value.(map[string]any)
	return members
}

// WithoutFence returns what stands in a Markdown code block, in which models like to put their JSON.
// Any other text is returned as it is.
func WithoutFence(text string) string {
	if inside, ok := strings.CutPrefix(strings.TrimSpace(text), "```"); ok && strings.HasSuffix(inside, "```") {
		return strings.TrimSpace(strings.TrimPrefix(strings.TrimSuffix(inside, "```"), "json"))
	}
	return text
}
