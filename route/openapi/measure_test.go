package openapi_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/route/openapi"
)

// TestRealDocuments makes a tool of every operation in the files that BELAY_OPENAPI_DOCUMENTS
// lists, as PATH lists folders, and logs the figures for bench/README.md.
func TestRealDocuments(t *testing.T) {
	files := filepath.SplitList(os.Getenv("BELAY_OPENAPI_DOCUMENTS"))
	if len(files) == 0 {
		t.Skip("BELAY_OPENAPI_DOCUMENTS is not set")
	}
	for _, file := range files {
		start := time.Now()
		api, err := openapi.Load(t.Context(), openapi.Config{Spec: file, BaseURL: "http://127.0.0.1", MaxTools: 50_000})
		if err != nil {
			t.Errorf("%s: %v", file, err)
			continue
		}
		read := time.Since(start)
		tools, leftOut := api.Tools(t.Context())
		effects, sizes := map[belay.Effect]int{}, []int{0}
		for _, tool := range tools {
			if err := tool.Validate(); err != nil {
				t.Error(err)
			}
			effects[tool.Effect]++
			sizes = append(sizes, len(tool.Parameters))
		}
		slices.Sort(sizes)
		t.Logf("%s: read in %v; %d tools of %d operations in %v; %v; schemas of %d bytes at the median and %d at most\n%v",
			filepath.Base(file), read.Round(time.Millisecond), len(tools), len(api.Operations()), (time.Since(start) - read).Round(time.Millisecond),
			effects, sizes[len(sizes)/2], sizes[len(sizes)-1], leftOut)
	}
}
