// Package grpc reaches a tool that is a unary gRPC method. It needs no generated
// code: the method is described by the server's reflection service or by a
// descriptor set.
//
// # Arguments and results
//
// Both follow the JSON mapping of protocol buffers. Arguments that do not fit
// the request, unknown fields included, are an invalid request and are not sent.
// Integer fields keep every digit, and come back as strings if they have 64
// bits. A float, a double or a number in a Struct holds what its type can.
//
// A result has the field names of the .proto file, and shows fields that have
// their default value. If all do, it is {}, which to a check is an empty answer.
// A response, and a descriptor set, may have 16 MiB.
//
// # Failures
//
//	Status from the server                  Class            Delivery
//	INVALID_ARGUMENT, OUT_OF_RANGE          invalid_request  not run
//	UNAUTHENTICATED, PERMISSION_DENIED      auth             not run
//	RESOURCE_EXHAUSTED                      rate_limited     not run
//	  for a daily or monthly quota          quota            not run
//	  for the size of the request           invalid_request  not run
//	  for the size of the response          permanent        unknown
//	NOT_FOUND (with the status 404),
//	  ALREADY_EXISTS, FAILED_PRECONDITION   permanent        not run
//	UNIMPLEMENTED                           transient        not run
//	DATA_LOSS                               permanent        unknown
//	UNAVAILABLE, ABORTED and all others     transient        unknown
//
// A call that never left is not run, whatever its code. That includes one whose
// method cannot be found, which is transient so that another route is tried.
//
// RetryInfo and the trailer grpc-retry-pushback-ms set the wait. A pushback that
// forbids retrying makes the class quota. BadRequest, PreconditionFailure and
// QuotaFailure details join the message, and a BadRequest turns permanent into
// invalid_request. A tool's rules see a result as its JSON and a status as
//
//	{"error": {"status": "NOT_FOUND", "message": "…", "details": […]}}
//
// and may change its class but not its delivery.
//
// gRPC's retry policies and connection backoff are off. It still moves a call to
// a new connection when HTTP/2 proves that the server did not see it.
package grpc
