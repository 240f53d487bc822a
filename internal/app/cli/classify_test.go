package cli

import "testing"

func TestClassifyShowsTheRejectedPart(t *testing.T) {
	t.Parallel()
	const response = `{"from":"model","status":400,"body":{"error":{"message":"Could not process image"}}}`
	f := newFolder(t)
	wantInOrder(t, f.piped(response, 0, "classify", "--json").out, `"rejected":"media"`)
	wantInOrder(t, f.piped(response, 0, "classify").out, "invalid_request", "rejected=media")
}
