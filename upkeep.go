package belay

import (
	"context"
	"io"

	"github.com/belay/belay/internal/upkeep"
)

// Prune deletes old runs that have succeeded, failed or been cancelled, unless a
// process owns them or they have a write in doubt. The runs of a session go only
// all together, and the session with them. A run whose journal is damaged goes only
// if it has succeeded or been cancelled.
//
// Each run leaves a tombstone, so that its id can never start its work again,
// and its [Tool.OnceBy] reservations. Prune is safe beside running agents. If it is cut
// short, the report comes with the error, and pruning again finishes the job.
func (rt *Runtime) Prune(ctx context.Context, options PruneOptions) (*PruneReport, error) {
	return upkeep.Of(rt.engine()).Prune(ctx, options)
}

// Forget erases a run, a session or a scope, also if it has been pruned, with the copies in reservations,
// lessons and stored alerts. Other runs that hold a copy are erased too: those that it was rewound from or
// to, those that took its result through [Tool.OnceBy], and the later runs of its session.
//
// A run's id and its OnceBy values stay as digests, and still cannot run again. A later call with such a
// value is told that the write was made and its result erased. In a flow it fails with a [StepError]
// whose code is "erased".
//
// A run stays if [Runtime.Prune] would keep it, or one that holds a copy, at any age. The report then comes
// with an error that matches [ErrBusy]. If Forget is cut short, repeating it finishes the job.
func (rt *Runtime) Forget(ctx context.Context, options ForgetOptions) (*ForgetReport, error) {
	return upkeep.Of(rt.engine()).Forget(ctx, options)
}

// Export writes runs to w for [Runtime.Import], or the whole store if none is
// named. A run brings its session, with the other runs of that, and its
// [Tool.OnceBy] reservations. A pruned or forgotten one brings its tombstone. With
// [Config.SealKeys], the export is sealed, and importing it takes the key.
//
// A damaged run does not fail the export. A tombstone takes its place, and the
// report names it in [ExportReport.LeftOut].
//
// Export fails if one of the runs is being worked on, and what it has written then
// cannot be imported. A run that has been exported must not be continued in this
// store: each copy would make the remaining writes.
func (rt *Runtime) Export(ctx context.Context, w io.Writer, runIDs ...string) (ExportReport, error) {
	return upkeep.Of(rt.engine()).Export(ctx, w, runIDs...)
}

// Import adds what [Runtime.Export] wrote to this store. Runs keep their ids and
// their keys, and can be continued here.
//
// It reads r twice. The first time it writes nothing, and refuses a file that is
// cut, damaged or of a newer format, and a run, session or reservation that has another
// history here. What the store already has is left as it is, so an import can be
// repeated, and must be if it was cut short. Each run arrives whole or not at all.
func (rt *Runtime) Import(ctx context.Context, r io.ReadSeeker) (ExportReport, error) {
	return upkeep.Of(rt.engine()).Import(ctx, r)
}

// Lessons lists an agent's lessons, or all if the name is empty, newest first.
func (rt *Runtime) Lessons(ctx context.Context, agent string) ([]Lesson, error) {
	return rt.engine().Lessons(ctx, agent)
}

// DeleteLesson forgets a lesson.
func (rt *Runtime) DeleteLesson(ctx context.Context, id string) error {
	return rt.engine().DeleteLesson(ctx, id)
}
