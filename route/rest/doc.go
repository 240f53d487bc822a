// Package rest reaches a tool over plain HTTP.
//
// # Arguments
//
// {name} in the URL's path or in a query value is replaced by that argument,
// escaped, and {$key} by the step's key. Write {{name}} for a literal {name}.
// The scheme, the host and the names of query parameters take no placeholders.
// A call is rejected unsent if it lacks an argument that the URL names, or if a
// value in the path is empty or has "." or ".." between its slashes. Other
// slashes are escaped.
//
// {$key} may also stand in a header's value. All else is sent as it is written,
// unless the call is an undo or [Config.AllPlaceholders] is set. Then, in the URL
// and the headers:
//
//   - {$run}, {$session}, {$scope} and {$metadata.KEY} describe the run. In an undo,
//     {$result} is the result that is taken back, and {$result.a.b} a part of it.
//     A call is rejected unsent if such a value is missing, empty or masked. Write
//     {$$run} for a literal {$run}.
//   - {name} in a header's value is replaced too, if the call has that argument. A call
//     is rejected unsent if the value would end the header, or a cookie in it.
//
// The arguments that neither the URL nor a header uses become the query of a GET,
// HEAD or DELETE, and otherwise a JSON body. A Content-Type header of
// application/x-www-form-urlencoded makes the body a form. In a query or form,
// an array repeats its name, an object is JSON text, and null is left out. [Form]
// nests them instead. An argument never joins the query under a name that the URL fixes.
//
// # Results
//
// Each response goes through [failure.Classify]. A success gives its body as
// text. PNG, JPEG, GIF and WebP images become media; other binary bodies are
// described by type and size. A body may hold 16 MiB once decompressed.
//
// # Redirects
//
// A GET or HEAD follows up to five redirects within its origin. No other request
// is sent a second time, except after a 401 to a token from [OAuth2], and nothing is sent to another origin. A 303 says that
// the call ran, so it is a success, whose result is fetched with a GET if the
// origin is the same. Any other redirect, and any failure after the first
// response, leaves the outcome unknown.
package rest
