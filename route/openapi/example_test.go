package openapi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/belay/belay/route/openapi"
)

func Example() {
	ctx := context.Background()
	shop, err := openapi.Load(ctx, openapi.Config{
		Spec:        "testdata/shop.yaml",
		Exclude:     []string{"DELETE *"},
		Credentials: map[string]string{"key": "shop-key-0001"},
	})
	if err != nil {
		log.Fatal(err)
	}
	// An agent takes shop as one of its Toolsets, or takes these tools after changing them.
	tools, err := shop.Tools(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, tool := range tools {
		fmt.Println(tool.Name, tool.Effect, tool.Routes[0].Info().ID)
	}
	// Output:
	// listOrders read GET https://eu.shop.example/v1/orders
	// createOrder write POST https://eu.shop.example/v1/orders
	// getOrder read GET https://eu.shop.example/v1/orders/{id}
	// put_shelves_name write PUT https://eu.shop.example/v1/shelves/{name}
	// payments_charge keyed POST https://eu.shop.example/v1/charges
}
