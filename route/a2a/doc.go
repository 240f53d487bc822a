// Package a2a reaches a tool that is another agent, over version 1 of the
// Agent2Agent protocol and its JSON-RPC or HTTP+JSON binding.
//
// # Calls
//
// A call is one message. If its only argument is a string named "message", that
// is sent as text; otherwise the arguments are sent as data. The agent is asked
// to return at once. The id of its task goes to [route.Call.SaveHandle], and the
// task is then polled, at waits that grow to two seconds. An attempt that is
// given that id as [route.Call.Handle] only polls, so a task outlasts a timeout
// or a restart and is not started twice.
//
// The message's id is derived from the call's key, and in that sense the route
// carries the key. A2A does not oblige an agent to drop a message whose id it
// has seen, and the Go SDK's server does not. Declare a tool keyed only if you
// know that its agent does.
//
// The result is the agent's message, or the task's artifacts, or else the last
// thing that the agent said in the task. Data stays JSON with every digit, an
// image becomes media, and a file's URL is given but not fetched. A response may
// have 16 MiB.
//
// # Failures
//
//	                                    Class            Delivery
//	The agent or its card is            transient, or    not run
//	  out of reach                      auth
//	The task was rejected               refused          not run, unless it
//	                                                     has artifacts
//	The task failed or was cancelled    permanent        unknown
//	The task needs input                invalid_request  unknown
//	The task needs authorization        auth             unknown
//	The agent has forgotten the task    permanent        unknown
//	A poll failed, or time ran out      by its cause     unknown
//
// Other failures are as [failure.Classify] says. A task is never answered or
// cancelled: one that needs input is left waiting.
//
// # Cards and credentials
//
// A card may point to another origin, though not from https to http. It is
// followed there only by a route that has no headers, no HTTP client of its own,
// and no user or query in its URL. Any other fails, and names the address.
package a2a
