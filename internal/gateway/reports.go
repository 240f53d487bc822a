package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/placeholder"
)

type reportRequest struct {
	Step    string          `json:"step"`
	Attempt int             `json:"attempt"`
	Check   time.Time       `json:"check"`
	Result  json.RawMessage `json:"result"`
	Printed string          `json:"printed"`
	Memo    json.RawMessage `json:"memo"`
	Signal  bool            `json:"signal"`
	Error   *struct {
		Message  string `json:"message"`
		Kind     string `json:"kind"`
		Unsent   bool   `json:"unsent"`
		Response *struct {
			Status  int               `json:"status"`
			Headers map[string]string `json:"headers"`
			Body    string            `json:"body"`
		} `json:"response"`
	} `json:"error"`
}

type reportReply struct {
	Again bool `json:"again"`
}

// reportKinds make a tool's error of a report's.
var reportKinds = map[string]func(error) error{
	"not_run": belay.NotRun, "fail": belay.Fail, "correct": belay.Correct, "stop": belay.Stop,
	"unknown":   func(err error) error { return err },
	"suspended": func(error) error { return nil },
}

func report(_ context.Context, r *engine.HostedRun, start string, in *reportRequest) (reportReply, error) {
	out := &engine.Report{Step: in.Step, Attempt: in.Attempt, Start: start}
	out.Text, out.Printed, out.Signal, out.CheckFrom = cmp.Or(string(in.Result), "null"), in.Printed, in.Signal, in.Check
	if string(in.Memo) != "null" {
		out.Memo = string(in.Memo)
	}
	if failed := in.Error; failed != nil {
		kind := reportKinds[failed.Kind]
		if out.Suspended = failed.Kind == "suspended"; kind == nil || out.Suspended && !in.Check.IsZero() {
			return reportReply{}, refusef("an error's kind must be unknown, not_run, fail, correct, stop or, unless it is a check's, suspended")
		}
		out.Err, out.Unsent = kind(errors.New(withoutCredentials(failed.Message))), failed.Unsent
		if reply := failed.Response; reply != nil {
			out.Response = &failure.Response{Status: reply.Status, Header: http.Header{}, Body: []byte(withoutCredentials(reply.Body))}
			for name, value := range reply.Headers {
				out.Response.Header.Set(name, value)
			}
		}
	}
	again, err := r.Report(out)
	return reportReply{Again: again}, err
}

var (
	urlUser      = regexp.MustCompile(`://[^\s/?#"'\\]+@`)
	urlParameter = regexp.MustCompile(`[?&][\w.-]+=[^\s&#"'\\<>]+`)
)

// withoutCredentials masks the credentials in the URLs of a client's error. HTTP libraries quote the
// request's whole URL, and the gateway does not know the keys of a client's own services.
func withoutCredentials(text string) string {
	return urlParameter.ReplaceAllStringFunc(urlUser.ReplaceAllLiteralString(text, "://"+mask.Placeholder+"@"), func(parameter string) string {
		if name, _, _ := strings.Cut(parameter, "="); placeholder.IsCredential(name[1:]) {
			return name + "=" + mask.Placeholder
		}
		return parameter
	})
}
