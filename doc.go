// Package belay runs LLM agents so that they survive failure.
//
// Every model request and tool call is a step in a journal. A step that fails is
// retried or sent another way; one that has finished is never made again, in
// this process or the next; and a write whose outcome is unknown is never
// repeated on a guess.
//
// Describe an [Agent], give it tools with [NewTool], and run it with
// [Runtime.Run] or [Runtime.Stream]. Running the same [Input.RunID] again
// continues the run, or returns its result. To keep a loop of your own, use
// [Runtime.RunFlow] and [Do]. Package belaytest scripts models and faults for
// your tests.
package belay
