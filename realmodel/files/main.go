// Files has the belay command and a real model edit a file through the reference
// MCP filesystem server. It kills the command midway, continues the run, and
// checks that nothing was done twice. See realmodel/README.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
)

// killPoint is a moment at which to kill the run.
type killPoint struct {
	name string
	// after names a tool: the kill comes inside the answer that follows its call.
	// If it is empty, the kill comes once the file has changed, with the edit's
	// reply lost.
	after string
}

var killPoints = []killPoint{
	{name: "inside the answer after the read", after: readTool},
	{name: "inside the edit, with its reply lost"},
	{name: "inside the answer after the edit", after: editTool},
}

func main() {
	log.SetFlags(0)
	var s setup
	flag.StringVar(&s.belay, "belay", "belay", "the belay `program`")
	flag.StringVar(&s.server, "server", "mcp-server-filesystem", "the MCP server's `program`")
	flag.Parse()
	var err error
	if s.model, err = url.Parse(os.Getenv("REAL_BASE_URL")); err != nil || s.model.Host == "" {
		log.Fatal("files: REAL_BASE_URL must be the URL of a Chat Completions server, as realmodel/run.sh sets it")
	}

	var failures []error
	for _, point := range killPoints {
		fmt.Printf("\n=== kill -9 %s\n", point.name)
		if err := s.try(point); err != nil {
			failures = append(failures, fmt.Errorf("FAILED %s: %w", point.name, err))
		}
	}
	if len(failures) > 0 {
		log.Fatal("\n", errors.Join(failures...))
	}
	fmt.Printf("\nAll %d runs edited the file once, and repeated no finished step.\n", len(killPoints))
}
