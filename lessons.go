package belay

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/engine/lesson"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// maxLessons is how many an agent keeps; the oldest make room.
const maxLessons = 100

// Lesson is what fixed a rejected call. It holds no value of an argument. See
// [Agent.Lessons].
type Lesson struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	Tool  string `json:"tool"`
	// Error is the error's signature: its text without numbers and values.
	Error   string    `json:"error"`
	Change  string    `json:"change"`
	Learned time.Time `json:"learned"`
}

// Lessons lists an agent's lessons, or all if the name is empty, newest first.
func (rt *Runtime) Lessons(ctx context.Context, agent string) ([]Lesson, error) {
	return rt.lessons.List(ctx, agent)
}

// DeleteLesson forgets a lesson.
func (rt *Runtime) DeleteLesson(ctx context.Context, id string) error {
	if err := checkID("lesson id", id); err != nil {
		return err
	}
	if _, err := rt.lessons.Get(ctx, id); errors.Is(err, journal.ErrNotFound) {
		return notFoundf("there is no lesson %q in this store", id)
	}
	return rt.lessons.Delete(ctx, id)
}

func lessonOn(agent *Agent, call state.Step, message string) Lesson {
	signature := lesson.Signature(message, call.Arguments.Text)
	return Lesson{ID: schema.Digest(agent.Name, call.Tool, signature)[:12], Agent: agent.Name, Tool: call.Tool, Error: signature}
}

// learn and recall ignore the store's errors: a run does not depend on lessons.
func (l *loop) learn(ctx context.Context, recoveries []transcript.Recovery) {
	agent := l.tools.agent
	if !agent.Lessons {
		return
	}
	for _, r := range recoveries {
		learned := lessonOn(agent, r.Rejected, r.Rejected.Result.Text)
		learned.Change, learned.Learned = lesson.Change(r.Rejected.Arguments.Text, r.Accepted.Arguments.Text), l.log.Now()
		if learned.Change != "" {
			_ = l.lessons.Put(ctx, agent.Name, learned.ID, learned)
		}
	}
}

// recall returns what fixed this error before, or "".
func (l *loop) recall(ctx context.Context, call state.Step, message string) string {
	if !l.tools.agent.Lessons {
		return ""
	}
	found, _ := l.lessons.Get(ctx, lessonOn(l.tools.agent, call, message).ID)
	return found.Change
}
