// Package release checks that programs written against the release still compile and pass.
//
// The files in testdata describe the release: its Go API, its commands and flags, its configuration keys, the keys of
// its JSON output and HTTP replies, and the names that its Python and TypeScript clients export. All of that must
// still hold, and anything may be added. A Go type may move to another package if an alias keeps its old name. The
// examples are programs that were written against the release.
//
// The tests use only public import paths and the binary, which is built unless BELAY names one. They need no git
// history and no network beyond loopback.
//
// A failure here means that a user's program would break, so change the code and leave these files alone. When a new
// release is cut, "go test ./test/release -freeze" adds its facts to the files. It never removes one. New flags
// and configuration keys are added by hand, to commands.txt and every-key.yaml.
package release
