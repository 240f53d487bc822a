package engine

import (
	"context"
	"errors"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/lesson"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// maxLessons is how many an agent keeps; the oldest make room.
const maxLessons = 100

// Lessons implements the method of belay.Runtime that has this name.
func (eng *Engine) Lessons(ctx context.Context, agent string) ([]belaytype.Lesson, error) {
	return eng.lessons.List(ctx, agent)
}

// DeleteLesson implements the method of belay.Runtime that has this name.
func (eng *Engine) DeleteLesson(ctx context.Context, id string) error {
	if err := refuse.BadID("lesson id", id); err != nil {
		return err
	}
	if _, err := eng.lessons.Get(ctx, id); errors.Is(err, journal.ErrNotFound) {
		return refuse.NotFoundf("there is no lesson %q in this store", id)
	}
	return eng.lessons.Delete(ctx, id)
}

func lessonOn(agent *belaytype.Agent, call state.Step, message string) belaytype.Lesson {
	signature := lesson.Signature(message, call.Arguments.Text)
	return belaytype.Lesson{ID: schema.Digest(agent.Name, call.Tool, signature)[:12], Agent: agent.Name, Tool: call.Tool, Error: signature}
}

// learn and recall ignore the store's errors: a run does not depend on lessons.
func (o *owner) learn(ctx context.Context, agent *belaytype.Agent, recoveries []turn.Recovery) {
	if !agent.Lessons {
		return
	}
	for _, r := range recoveries {
		learned := lessonOn(agent, r.Rejected, r.Rejected.Result.Text)
		learned.Change, learned.Learned = lesson.Change(r.Rejected.Arguments.Text, r.Accepted.Arguments.Text), o.log.Now()
		if learned.Change != "" {
			_ = o.lessons.Put(ctx, agent.Name, learned.ID, learned)
		}
	}
}

// recall returns what fixed this error before, or "".
func (eng *Engine) recall(ctx context.Context, agent *belaytype.Agent, call state.Step, message string) string {
	if !agent.Lessons {
		return ""
	}
	found, _ := eng.lessons.Get(ctx, lessonOn(agent, call, message).ID)
	return found.Change
}
