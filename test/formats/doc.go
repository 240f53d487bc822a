// Package formats holds stores that released versions of Belay wrote, and tests that
// this version opens them whole and continues their runs.
//
// The folder of a released format never changes. That of the newest format is deleted and
// written again whenever the format gains something before its release:
//
//	go test ./test/formats -run TestWrite -write v2
package formats
