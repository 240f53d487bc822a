package a2a_test

import (
	"context"
	"fmt"
	"iter"
	"net/http/httptest"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/belay/belay/route"
	"github.com/belay/belay/route/a2a"
)

func Example() {
	clerk := a2asrv.AgentExecutorFunc(func(_ context.Context, x *a2asrv.ExecutorContext) iter.Seq2[sdk.Event, error] {
		return func(yield func(sdk.Event, error) bool) {
			yield(sdk.NewSubmittedTask(x, x.Message), nil)
			yield(sdk.NewArtifactEvent(x, sdk.NewTextPart("Done: "+x.Message.Parts[0].Text())), nil)
			yield(sdk.NewStatusUpdateEvent(x, sdk.TaskStateCompleted, nil), nil)
		}
	})
	site := httptest.NewServer(a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(clerk)))
	defer site.Close()

	agent, err := a2a.New(a2a.Config{URL: site.URL})
	if err != nil {
		panic(err)
	}

	// The runtime journals the handle, and gives it to any later attempt.
	var handle string
	result, err := agent.Call(context.Background(), route.Call{
		Arguments:  []byte(`{"message":"charge invoice 17"}`),
		SaveHandle: func(task string) error { handle = task; return nil },
	})
	fmt.Println(result.Text, err)

	result, err = agent.Call(context.Background(), route.Call{Handle: handle})
	fmt.Println(result.Text, err)
	// Output:
	// Done: charge invoice 17 <nil>
	// Done: charge invoice 17 <nil>
}
