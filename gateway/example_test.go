package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/gateway"
	"github.com/belay/belay/journal"
)

// The framework's loop charges an invoice and then fails. Its second start is taken past the charge.
func ExampleGateway_Run() {
	provider := newProvider()
	defer provider.Close()
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		panic(err)
	}
	g, err := gateway.New(gateway.Config{Runtime: rt})
	if err != nil {
		panic(err)
	}
	defer g.Close()

	// Every SDK takes an HTTP client. The address of the model stays as it is.
	agent := &framework{client: &http.Client{Transport: g}, baseURL: provider.URL + "/v1"}
	for _, mailError := range []error{errors.New("the mail server is down"), nil} {
		result, err := g.Run(context.Background(), "invoice-17", func(ctx context.Context) error {
			if _, err := agent.run(ctx, "Charge invoice 17."); err != nil {
				return err
			}
			return mailError
		})
		fmt.Println(result.Status, err)
	}
	fmt.Println("charges:", agent.charges.Load())
	// Output:
	// failed the mail server is down
	// succeeded <nil>
	// charges: 1
}
