// Package release checks that programs written against the release still compile and pass.
//
// The files in testdata describe the release, one fact to a line. Each fact must still hold, and anything may be added.
// A Go type may move to another package if an alias keeps its old name. The examples are programs that were written
// against the release. The tests use only public import paths and the built binary, and need no git history.
//
// A failure here means that a user's program would break, so change the code and leave these files alone. When a new
// release is cut, "go test ./test/release -freeze" adds its facts to the files. It never removes one.
package release
