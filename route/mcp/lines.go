package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/httpx"
)

// edge is how much of each end of an overlong line is searched for an id.
const edge = 128

// A response has its id before its result, or after.
var (
	leadingID  = regexp.MustCompile(`^\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d+)\s*,\s*"(?:jsonrpc|result|error)"`)
	trailingID = regexp.MustCompile(`"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$`)
)

// messages yields the JSON-RPC messages in r, one to a line, and
// writes all other lines to noise. A response past the size limit becomes an
// error for its request alone.
func messages(r io.Reader, noise io.Writer) iter.Seq[jsonrpc.Message] {
	return func(yield func(jsonrpc.Message) bool) {
		lines := bufio.NewReader(r)
		for {
			line, cut, err := readLine(lines)
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
			if message := decode(line, cut); message == nil {
				_, _ = noise.Write(line)
			} else if !yield(message) {
				return
			}
			if err != nil {
				return
			}
		}
	}
}

// readLine returns the next line, or only its two ends if it is too long.
func readLine(r *bufio.Reader) (line []byte, cut bool, err error) {
	for {
		chunk, err := r.ReadSlice('\n')
		line = append(line, chunk...)
		if cut = cut || len(line) > httpx.MaxBody; cut {
			line = append(line[:edge], line[len(line)-edge:]...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, cut, err
		}
	}
}

// decodePing returns nil for any other line. The SDK's decoder takes a large buffer for each message, with which
// a flood of pings would hold up the responses behind it.
func decodePing(line []byte) *jsonrpc.Request {
	if len(line) > edge || !gjson.ValidBytes(line) || gjson.GetBytes(line, "method").Str != "ping" {
		return nil
	}
	id, err := jsonrpc.MakeID(gjson.GetBytes(line, "id").Value())
	if err != nil {
		return nil
	}
	return &jsonrpc.Request{ID: id, Method: "ping"}
}

// decode returns nil for a line that is no message.
func decode(line []byte, cut bool) jsonrpc.Message {
	if !cut {
		if ping := decodePing(line); ping != nil {
			return ping
		}
		message, err := jsonrpc.DecodeMessage(line)
		if err != nil {
			return nil
		}
		return message
	}
	for _, pattern := range []*regexp.Regexp{leadingID, trailingID} {
		if match := pattern.FindSubmatch(line); match != nil {
			number, _ := strconv.ParseFloat(string(match[1]), 64)
			if id, err := jsonrpc.MakeID(number); err == nil {
				return &jsonrpc.Response{ID: id, Error: httpx.TooLarge(0)}
			}
		}
	}
	return nil
}
