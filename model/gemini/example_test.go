package gemini_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/gemini"
)

// Vertex AI needs no key, but a client that signs in.
func ExampleNew_vertexAI() {
	signedIn := &http.Client{} // Such as one from golang.org/x/oauth2/google.
	flash, err := gemini.New(model.Config{
		Model:      "gemini-2.5-flash",
		BaseURL:    "https://aiplatform.googleapis.com/v1/projects/shop/locations/global/publishers/google",
		HTTPClient: signedIn,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(flash.Info().ID)
	// Output: gemini/gemini-2.5-flash@aiplatform.googleapis.com/v1/projects/shop/locations/global/publishers/google
}
