package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/postgres"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := postgres.Open(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	for _, warning := range journal.Warnings(ctx, store) {
		log.Print(warning)
	}
}
