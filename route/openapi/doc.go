// Package openapi turns the operations of an OpenAPI 3.0 or 3.1 document into tools.
//
// [Load] reads a document in JSON or YAML. The [API] that it returns is a [belay.Toolset]. To give
// one operation a policy of its own, or to use it as another tool's check or undo, take its
// [Operation.Tool].
//
// # Effects
//
// GET and HEAD are reads. An operation that takes an idempotency key, in a header, in its query or
// at the top of its body, is keyed: Belay fills that key in, and the model never sees it. Every other
// operation is a write.
//
// # Arguments
//
// A tool's arguments are the operation's parameters and the properties of its body, side by side. If
// two have one name, the later in the order path, query, header, cookie, body gets its place as a
// prefix, as in body_name. A body that is no plain object is the one argument "body". An argument that the
// operation does not take is not sent, so an operation can be given the arguments of another.
//
// Requests are sent, and responses read, by package rest.
package openapi
