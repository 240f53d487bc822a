package config

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// decodeText returns a file's text as UTF-8 with no byte order mark and with LF
// line ends.
func decodeText(data []byte) (string, *problem) {
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return "", place{}.errorf("the file is not valid UTF-16; save it as UTF-8")
		}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\uFEFF"))
	at := place{line: 1}
	for line := range strings.Lines(text) {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", at.errorf("this line is not UTF-8 text; save the file as UTF-8")
		}
		at.line++
	}
	return text, nil
}

// utf16Order recognises UTF-16 by its byte order mark, or by the zero half of a
// first character that is ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.BigEndian, false
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, bytes.HasPrefix(data, []byte{0xFE, 0xFF}) || data[0] == 0 && data[1] != 0
}
