// Package mcp reaches the tools of a Model Context Protocol server: a program
// on standard input and output, or a URL. It speaks the stateless revision
// 2026-07-28, and 2025-11-25 and those before it.
//
// A [Server] is a toolset that offers all of a server's tools, and
// [Server.Route] is the route to one of them. All share one connection, which
// is made on first use and again after it breaks. One call's timeout or failure
// leaves the others in flight alone.
//
// # Tools
//
// A tool is a write unless its server is trusted and marks it readOnlyHint or
// idempotentHint. Programs are trusted; for a URL see [Config.TrustAnnotations].
// MCP carries no idempotency key.
//
// Characters that model providers refuse in a name become underscores, and a
// name that is then too long or ambiguous gets a suffix. The list of tools is
// kept until the server announces a change or the connection breaks.
//
// A result's text blocks and text resources are joined by line breaks. Images,
// audio and binary resources become media, and other blocks stay JSON.
// Structured content is [route.Result.Structured], and also the text of a result
// that has no other. A tool's rules are tried on the text, and then on the
// structured content. Each tool has its server's instructions.
//
// # Failures
//
//	The server can't be started or reached,    not run; transient, unless it
//	or lists no such tool                      refused the credential or the rate
//	The session had ended (a 404, a dead       not run; the call goes once to a
//	program)                                   new session
//	An HTTP or JSON-RPC error                  as [failure.Classify] says; one that
//	                                           it cannot place may have run
//	A result with isError                      as [failure.FromText] says; a guess is
//	                                           unknown if the write has a check
//	A result that is input_required, and       permanent; not run, unless it
//	needs sampling or roots                    carries a requestState
//	A timeout, a lost connection, a cut or     transient; outcome unknown
//	garbled reply, a program that dies
//
// A cut stream is not resumed. When a call's context ends, the server is told to
// cancel it, which the server may ignore. Requests for sampling and roots are
// declined.
//
// # Questions
//
// An elicitation is returned as a [route.Question]. After a result of the type
// input_required, the call goes on with the server's state and the answers. One
// that needs only its state goes on by itself, for up to 50 rounds.
//
// Before 2026-07-28 a server asks in mid-call, and waits. It is sent an error,
// and once there is an answer the call is sent again from its start. The question
// of a write says so. Unless the server has plainly stopped at the call's first
// question, the write's outcome is unknown, and is settled before anybody is asked.
//
// # OAuth
//
// [Server.Login] obtains tokens, and keeps them in [Config.TokenFile]. They are
// renewed when they expire, and once after a 401.
//
// # Programs
//
// A program runs in a process group of its own, so that Ctrl-C at a terminal
// does not end a write in flight. [Server.Close] closes its input, and kills the
// group half a second later at most.
//
// It inherits PATH, HOME and the like, the settings for locale, proxies and
// certificates, and those of npm, uv and pip that are not named as credentials.
// Anything else must be in [Config.Env]. Its standard error, and whatever on its
// standard output is no message, are never printed: the last 2 KiB are quoted
// when it fails.
//
// # Limits
//
// A program has 3 minutes to start, which allows for a download, and a URL 30
// seconds to connect. A response may have 16 MiB. The list of tools may have
// 10,000 tools, 1,000 pages and 16 MiB, and take a minute.
package mcp
