// Package formats holds stores that released versions of Belay wrote, and tests that
// this version opens them whole and continues their runs.
//
// What is under testdata never changes. When a format does, add a folder for it:
//
//	go test ./test/formats -run TestWrite -write v2
package formats
