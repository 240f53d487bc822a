package openapi_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

const shopKey = "shop-key-0001"

// service records the requests that have had their effect, each as "METHOD URI BODY".
type service struct {
	url string
	mu  sync.Mutex
	log []string
	// header is that of the last request.
	header http.Header
}

func (s *service) record(req *http.Request) (count int) {
	body, _ := io.ReadAll(req.Body)
	line := strings.TrimSpace(fmt.Sprint(req.Method, " ", req.RequestURI, " ", string(body)))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log, s.header = append(s.log, line), req.Header
	return len(slices.DeleteFunc(slices.Clone(s.log), func(other string) bool { return other != line }))
}

func (s *service) requests() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.log, "\n")
}

func listen(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// echo takes any request.
func echo(t *testing.T) *service {
	s := new(service)
	s.url = listen(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { s.record(req) }))
	return s
}

// generate makes a server from an OpenAPI file. It has a handler for each operation, which holds the
// request to the file with a validator that shares no code with the package's own writing of requests.
// The first reply to each distinct request is lost.
func generate(t *testing.T, file string) *service {
	doc, err := openapi3.NewLoader().LoadFromFile(file)
	if err != nil {
		t.Fatal(err)
	}
	options := &openapi3filter.Options{SkipSettingDefaults: true, AuthenticationFunc: func(_ context.Context, in *openapi3filter.AuthenticationInput) error {
		if in.RequestValidationInput.Request.Header.Get(in.SecurityScheme.Name) != shopKey {
			return errors.New("no key")
		}
		return nil
	}}
	s, mux := new(service), http.NewServeMux()
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, req *http.Request) {
				in := &openapi3filter.RequestValidationInput{Request: req, Options: options, PathParams: map[string]string{},
					Route: &routers.Route{Spec: doc, Path: path, PathItem: item, Method: method, Operation: operation}}
				for _, p := range slices.Concat(item.Parameters, operation.Parameters) {
					in.PathParams[p.Value.Name] = req.PathValue(p.Value.Name)
				}
				if err := openapi3filter.ValidateRequest(req.Context(), in); err != nil {
					t.Errorf("%s %s: %v", method, req.RequestURI, err)
					w.WriteHeader(http.StatusBadRequest)
				} else if s.record(req) == 1 {
					panic(http.ErrAbortHandler)
				}
				fmt.Fprintf(w, `{"id": "o1", "signed_with": %q}`, shopKey)
			})
		}
	}
	s.url = listen(t, mux)
	return s
}
