package redis_test

import (
	"context"
	"log"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/redis"
)

// A program that moves money may refuse a Redis that can lose a commit.
func ExampleOpen() {
	ctx := context.Background()
	store, err := redis.Open(ctx, "redis://redis-1:6379?addr=redis-2:6379&prefix=billing")
	if err != nil {
		panic(err)
	}
	defer store.Close()
	if warnings := journal.Warnings(ctx, store); len(warnings) > 0 {
		log.Panic(warnings)
	}
}
