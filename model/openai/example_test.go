package openai_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
)

func ExampleChat() {
	// A scripted server stands in for, say, http://localhost:11434/v1.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"Hello."},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()

	qwen, err := openai.Chat(model.Config{Model: "qwen3", BaseURL: server.URL + "/v1"})
	if err != nil {
		log.Print(err)
		return
	}
	req := &model.Request{Messages: []model.Message{{Role: model.User, Parts: []model.Part{{Text: "Say hello."}}}}}
	for chunk, err := range qwen.Stream(context.Background(), req) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Print(chunk.Text)
	}
	// Output: Hello.
}
