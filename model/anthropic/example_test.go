package anthropic_test

import (
	"fmt"
	"log"
	"os"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
)

func ExampleNew() {
	claude, err := anthropic.New(model.Config{
		Model:   "claude-sonnet-4-5",
		APIKey:  os.Getenv("ANTHROPIC_API_KEY"),
		Options: map[string]any{"thinking": map[string]any{"type": "enabled", "budget_tokens": 4096}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(claude.Info().ID)
	// Output: anthropic/claude-sonnet-4-5
}
