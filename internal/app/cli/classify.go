package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
)

const maxResponseLine = 32 << 20

// classification is a line of classify's output.
type classification struct {
	ID           json.RawMessage `json:"id,omitempty"`
	Class        failure.Class   `json:"class"`
	RetryAfterMS int64           `json:"retry_after_ms"`
	Rule         string          `json:"rule"`
	NotRun       bool            `json:"not_run"`
	Rejected     failure.Part    `json:"rejected,omitempty"`
}

func (a *app) classifyCommand() *cobra.Command {
	var tool string
	cmd := &cobra.Command{
		Use:   "classify [FILE]",
		Short: "Say what kind of failure each response is, and by which rule",
		Long: `Say what kind of failure each response is, and by which rule. Responses are read
from FILE or stdin, one JSON object a line, with status, headers, body, and from
("model" or "tool").`,
		Example: `  echo '{"from":"tool","status":429,"headers":{"retry-after":"2"},"body":""}' | belay classify`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			var rules []failure.Rule
			if tool != "" {
				file, err := a.load()
				if err != nil {
					return err
				}
				if rules, err = file.Rules(tool); err != nil {
					return err
				}
			}
			if len(args) == 0 {
				args = []string{"-"}
			}
			source, done, err := a.fileOrStdin(args[0])
			if err != nil {
				return usagef("%w", err)
			}
			defer done()
			return a.classify(source, rules)
		},
	}
	cmd.Flags().StringVar(&tool, "tool", "", "first try the error_when rules of the configured tool `NAME`")
	return cmd
}

func (a *app) classify(in io.Reader, rules []failure.Rule) error {
	lines := bufio.NewScanner(withoutBOM(in))
	lines.Buffer(nil, maxResponseLine)
	number := 1
	for ; lines.Scan() && a.out.failure() == nil; number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		id, response, err := parseResponse(lines.Bytes())
		if err != nil {
			return usagef("line %d: %w", number, err)
		}
		c := classification{ID: id, Class: failure.OK}
		if f := failure.Classify(response, rules...); f != nil {
			c = classification{id, f.Class, f.RetryAfter.Milliseconds(), f.Rule, f.NotRun, f.Rejected}
		}
		if a.json {
			line, err := json.Marshal(c)
			if err != nil {
				return err
			}
			a.out.printf("%s\n", harmless(string(line)))
			continue
		}
		var rejected, label string
		if c.Rejected != "" {
			rejected = "rejected=" + string(c.Rejected)
		}
		if id != nil {
			label = "id=" + oneLine(string(id))
		}
		a.out.printf("%s %s\n", a.out.paint(colourOf(c.Class), pad(string(c.Class), 16)),
			join("  ", fmt.Sprintf("retry_after_ms=%d", c.RetryAfterMS), "rule="+oneLine(cmp.Or(c.Rule, "none")), rejected, label))
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return usagef("line %d is longer than the limit of %d MiB", number, maxResponseLine>>20)
	} else if err != nil {
		return usagef("cannot read the responses: %w", err)
	}
	return nil
}

func parseResponse(line []byte) (id json.RawMessage, r failure.Response, err error) {
	var row struct {
		ID      json.RawMessage
		From    failure.Source
		Status  json.Number
		Headers map[string]json.RawMessage
		Body    json.RawMessage
	}
	if err := json.Unmarshal(line, &row); err != nil {
		return nil, r, errors.New(`expected one JSON object a line, such as {"from": "tool", "status": 500, "headers": {}, "body": "…"}`)
	}
	status, err := row.Status.Int64()
	if err != nil || status < 100 || status > 999 {
		return nil, r, errors.New(`"status" must be an HTTP status, such as 200`)
	}
	body, _ := placeholder.Text(row.Body)
	r = failure.Response{From: cmp.Or(row.From, failure.Tool), Status: int(status), Header: http.Header{}, Body: []byte(body)}
	if r.From != failure.Tool && r.From != failure.Model {
		return nil, r, errors.New(`"from" must be "model" or "tool"`)
	}
	for name, value := range row.Headers {
		var values []json.RawMessage
		if json.Unmarshal(value, &values) != nil {
			values = []json.RawMessage{value}
		}
		for _, value := range values {
			text, _ := placeholder.Text(value)
			r.Header.Add(name, text)
		}
	}
	return row.ID, r, nil
}
