// Belay runs LLM agents so that they survive failure. See "belay help".
package main

import (
	"os"

	"github.com/belay/belay/internal/app/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, LookupEnv: os.LookupEnv}))
}
