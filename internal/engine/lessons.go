package engine

import (
	"context"
	"errors"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/lesson"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// maxLessons is how many an agent keeps; the oldest make room.
const maxLessons = 100

// storedLesson is a lesson with its origin, by which it is found when that run is forgotten.
type storedLesson struct {
	belaytype.Lesson
	// From is the name that [ForgottenOf] gives the run.
	From string `json:"from,omitempty"`
}

// Lessons implements the method of belay.Runtime that has this name.
func (eng *Engine) Lessons(ctx context.Context, agent string) ([]belaytype.Lesson, error) {
	stored, err := eng.lessons.List(ctx, agent)
	return lists.Map(stored, func(found storedLesson) belaytype.Lesson { return found.Lesson }), err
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

func (o *owner) lessonOn(agent *belaytype.Agent, call state.Step, message string) belaytype.Lesson {
	signature, scope := lesson.Signature(message, call.Arguments.Text), o.x.About.Scope
	id := schema.Digest(inScope(scope, agent.Name, call.Tool, signature)...)[:12]
	return belaytype.Lesson{ID: id, Agent: agent.Name, Scope: scope, Tool: call.Tool, Error: signature}
}

// inScope adds a scope to the values of a digest. The runs that have none keep the digests that they had.
func inScope(scope string, values ...any) []any {
	if scope == "" {
		return values
	}
	return append(values, scope)
}

// learn and recall ignore the store's errors: a run does not depend on lessons.
func (o *owner) learn(ctx context.Context, agent *belaytype.Agent, recoveries []turn.Recovery) {
	if !agent.Lessons {
		return
	}
	for _, r := range recoveries {
		learned := o.lessonOn(agent, r.Rejected, r.Rejected.Result.Text)
		learned.Change, learned.Learned = lesson.Change(r.Rejected.Arguments.Text, r.Accepted.Arguments.Text), o.log.Now()
		if learned.Change != "" {
			_ = o.lessons.Put(ctx, agent.Name, learned.ID, storedLesson{learned, ForgottenOf(o.in.RunID).Name})
		}
	}
}

// recall returns what fixed this error before, or "".
func (o *owner) recall(ctx context.Context, agent *belaytype.Agent, call state.Step, message string) string {
	if !agent.Lessons {
		return ""
	}
	found, _ := o.lessons.Get(ctx, o.lessonOn(agent, call, message).ID)
	return found.Change
}
