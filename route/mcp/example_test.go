package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

func Example() {
	type charge struct {
		Invoice string `json:"invoice"`
	}
	payments := sdk.NewServer(&sdk.Implementation{Name: "payments"}, nil)
	sdk.AddTool(payments, &sdk.Tool{Name: "cards.charge"},
		func(_ context.Context, _ *sdk.CallToolRequest, in charge) (*sdk.CallToolResult, any, error) {
			return nil, map[string]string{"receipt": "r-" + in.Invoice}, nil
		})
	site := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return payments }, nil))
	defer site.Close()

	server, err := mcp.New(mcp.Config{Name: "pay", URL: site.URL})
	if err != nil {
		panic(err)
	}
	defer server.Close()

	// An agent takes the server as a toolset, or one of its routes for a tool.
	ctx := context.Background()
	tools, err := server.Tools(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Println(tools[0].Name, tools[0].Effect)

	result, err := server.Route("cards.charge").Call(ctx, route.Call{Arguments: []byte(`{"invoice":"17"}`)})
	fmt.Println(result.Text, err)
	// Output:
	// cards_charge write
	// {"receipt":"r-17"} <nil>
}
