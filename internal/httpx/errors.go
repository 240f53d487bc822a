package httpx

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
)

// unreached describes a failure to get a request to host.
func unreached(host string, err error) *failure.Error {
	e := &failure.Error{Class: failure.Transient, Rule: "unreachable", NotRun: true, Err: err}
	advice := ""
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	dns, _ := errors.AsType[*net.DNSError](err)
	op, _ := errors.AsType[*net.OpError](err)
	why := cause(err)
	switch {
	// Auth is the class that is not retried and yet moves to the next route.
	case badCertificate:
		e.Class, e.Rule = failure.Auth, "certificate"
		advice = "check the address, or trust its authority with SSL_CERT_FILE"
	case notTLS:
		e.Class, e.Rule = failure.Auth, "not-tls"
		why, advice = "the server does not speak TLS", "should the address start with http://?"
	case strings.HasPrefix(why, "net/http: invalid"), strings.HasPrefix(why, "unsupported protocol scheme"):
		e.Class, e.Rule = failure.Permanent, "unsendable"
		advice = "check the address and the headers, and the key for a line break"
	case op != nil && op.Op == "proxyconnect":
		why, advice = "the proxy failed: "+why, "check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
	case dns != nil:
		e.Rule = "dns"
		why, advice = dns.Err, "check the host's name and the network"
	case strings.Contains(why, "refused"):
		advice = "is the server running?"
	case why == timedOut:
		advice = "check the address and the network"
	}
	e.Message = strings.TrimSuffix(fmt.Sprintf("cannot reach %s: %s; %s", host, why, advice), "; ")
	return e
}

// interrupted describes a failure after the request may have reached host.
func interrupted(host string, err error) *failure.Error {
	e := &failure.Error{Class: failure.Transient, Rule: "connection-lost", Err: err}
	why := cause(err)
	if why == timedOut {
		e.Rule = "timeout"
	}
	e.Message = fmt.Sprintf("no answer from %s: %s", host, why)
	return e
}

const timedOut = "timed out"

// cause returns the telling part of a network error, without any URL.
func cause(err error) string {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return cause(wrapper.Err)
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return timedOut
	}
	if e, ok := errors.AsType[*os.SyscallError](err); ok {
		return e.Err.Error()
	}
	switch {
	case errors.Is(err, context.Canceled):
		return "the call was cancelled"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was closed"
	}
	// net/http's advice to make the body rewindable is not for our users.
	if _, inner, ok := strings.Cut(err.Error(), "cannot retry err ["); ok {
		inner, _, _ = strings.Cut(inner, "] after")
		return inner
	}
	return err.Error()
}

// WithoutURL removes the wrapper in which net/http quotes a request's URL, whose query
// may hold a secret.
func WithoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// AllowFallback gives the failure to reach a server a class that lets another route be tried.
func AllowFallback(failed *failure.Error) *failure.Error {
	if !slices.Contains([]failure.Class{failure.Auth, failure.Quota, failure.RateLimited}, failed.Class) {
		failed.Class = failure.Transient
	}
	failed.Guessed = false
	return failed
}
