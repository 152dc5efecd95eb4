package multiplex_test

import (
	"context"
	"fmt"
	"log"

	"github.com/silkpool/silkpool/pool/multiplex"
)

func Example() {
	ctx := context.Background()
	pool, err := multiplex.New[string](multiplex.Config{MaxResources: 2})
	if err != nil {
		log.Fatal(err)
	}

	// Take every use there is. Each link serves two at once.
	var uses []*multiplex.Use[string]
	names := []string{"north", "south"}
	for {
		use, construction, err := pool.Reserve(ctx)
		if err != nil {
			fmt.Println(err)
			break
		}
		if construction != nil {
			construction.Commit(names[0], 2, multiplex.Unlimited)
			names = names[1:]
		} else if use.Activate() == nil {
			fmt.Println("using", use.Resource().Value())
			uses = append(uses, use)
		}
	}

	// After Close, each link retires with its last use.
	pool.Close()
	for _, use := range uses {
		use.Release()
	}
	for {
		cleanup, err := pool.NextCleanup(ctx)
		if err != nil {
			fmt.Println(err)
			break
		}
		fmt.Println("closing", cleanup.Resource().Value())
		cleanup.Done()
	}

	// Output:
	// using north
	// using north
	// using south
	// using south
	// multiplex: pool is full
	// closing north
	// closing south
	// multiplex: pool is closed
}
