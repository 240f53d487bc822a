//go:build !unix

package cli

import "os"

// hasInput cannot look into a pipe here, and a needless warning does less harm than none.
func hasInput(*os.File) bool { return true }
