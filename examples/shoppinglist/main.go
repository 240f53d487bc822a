// Shoppinglist keeps a list in a session's state. Its tool asks the model for
// more until the list has three items.
//
//	go run ./examples/shoppinglist "I am making pancakes."
//	go run ./examples/shoppinglist    # a new process, and the list is still there
//
// It uses a real model if OPENAI_API_KEY or OPENAI_BASE_URL is set, named by
// OPENAI_MODEL, and otherwise a scripted one.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/store/sqlite"
)

const (
	session = "shopping"
	enough  = 3
)

type list struct {
	Items []string `json:"items"`
}

type item struct {
	Name string `json:"name" jsonschema:"one thing to buy"`
}

// addItem's change to the list is committed even when it returns a correction.
func addItem(ctx context.Context, in item) (string, error) {
	l, err := belay.State[list](ctx)
	if err != nil {
		return "", err
	}
	if !slices.Contains(l.Items, in.Name) {
		l.Items = append(l.Items, in.Name)
	}
	items := strings.Join(l.Items, ", ")
	if missing := enough - len(l.Items); missing > 0 {
		return "", belay.Correct(fmt.Errorf("the list now holds %s, and needs %d more; add a different item", items, missing))
	}
	return "The list holds " + items + ".", nil
}

func main() {
	log.SetFlags(0)
	path := flag.String("db", ".belay/shoppinglist.db", "the SQLite `file`")
	runID := flag.String("run", "", "continue the run with this `id`")
	flag.Parse()
	in := belay.Input{RunID: *runID, Session: session, Prompt: strings.Join(flag.Args(), " ")}
	if err := run(*path, in); err != nil {
		log.Fatal(err)
	}
}

func run(path string, in belay.Input) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	defer store.Close()
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return err
	}
	if in.Prompt != "" || in.RunID != "" {
		if err := ask(ctx, rt, in); err != nil {
			return err
		}
	}
	var l list
	if err := rt.SessionState(ctx, session, &l); err != nil && !errors.Is(err, belay.ErrNotFound) {
		return err
	}
	fmt.Printf("Shopping list: %q\n", l.Items)
	return nil
}

// ask streams the answer to stdout, and the tool's steps to stderr.
func ask(ctx context.Context, rt *belay.Runtime, in belay.Input) error {
	m, err := chooseModel()
	if err != nil {
		return err
	}
	agent := &belay.Agent{
		Name:         "shopper",
		Instructions: "Keep the user's shopping list with add_item, one item at a time. Then say what it holds.",
		Models:       []model.Model{m},
		Tools:        []*belay.Tool{belay.NewTool("add_item", "Add an item to the shopping list.", belay.Idempotent, addItem)},
	}
	for event, err := range rt.Stream(ctx, agent, in) {
		switch {
		case err != nil:
			return err
		case event.Kind == belay.EventText:
			fmt.Print(event.Text)
		case event.Kind == belay.EventReset:
			fmt.Println(" [withdrawn]")
		case event.Kind == belay.EventStepEnded && event.Step.Kind == belay.KindTool:
			log.Printf("%s %s: %s", event.Step.Tool, event.Step.Arguments, event.Step.Status)
		}
	}
	fmt.Println()
	return nil
}

func chooseModel() (model.Model, error) {
	key, address := os.Getenv("OPENAI_API_KEY"), os.Getenv("OPENAI_BASE_URL")
	if key == "" && address == "" {
		log.Print("The model is scripted, and ignores the prompt. For a real one, set OPENAI_API_KEY or OPENAI_BASE_URL.")
		return scripted(), nil
	}
	config := model.Config{Model: cmp.Or(os.Getenv("OPENAI_MODEL"), "gpt-6.2-sol"), APIKey: key, BaseURL: address}
	if address != "" {
		return openai.Chat(config) // Every compatible server speaks this API.
	}
	return openai.Responses(config)
}
