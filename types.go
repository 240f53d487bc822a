package belay

import "github.com/belay/belay/belaytype"

// These types are defined in package belaytype, which documents their fields and methods.
type (
	// Agent is a model with instructions, tools and limits.
	Agent = belaytype.Agent
	// Guardrail vets a prompt, a call's arguments or a final answer.
	Guardrail = belaytype.Guardrail
	// OnFailure says what becomes of a run's writes when it has failed for good.
	OnFailure = belaytype.OnFailure
	// Undo says how to take back a call that has succeeded.
	Undo = belaytype.Undo
	// PlannedUndo is what undoing a run would do about one of its calls.
	PlannedUndo = belaytype.PlannedUndo
	// UndoAction says what becomes of a call when its run is undone.
	UndoAction = belaytype.UndoAction
	// Signal is a message from outside for one of a run's waits.
	Signal = belaytype.Signal
	// WorkOptions says which runs [Runtime.Work] continues.
	WorkOptions = belaytype.WorkOptions
	// Reflect says how the model is asked to think about a failure.
	Reflect = belaytype.Reflect
	// Retry is the budget and the pace of a step's attempts.
	Retry = belaytype.Retry
	// Limits end a run that is getting nowhere.
	Limits = belaytype.Limits
	// Effect says what a second call of a tool would do, and so what Belay may do when it cannot tell
	// whether the first one ran.
	Effect = belaytype.Effect
	// Repeat says what happens when the model asks for a write that has already succeeded in the run with
	// equal arguments.
	Repeat = belaytype.Repeat
	// Exhausted says what happens when a tool has no route left to try.
	Exhausted = belaytype.Exhausted
	// Tool is something a model can call, with the rules for calling it.
	Tool = belaytype.Tool
	// Toolset is a source of tools that are known only by asking, such as an MCP server.
	Toolset = belaytype.Toolset
	// Task describes a step of a flow.
	Task = belaytype.Task
	// Input says which run to make.
	Input = belaytype.Input
	// Status is where a run stands.
	Status = belaytype.Status
	// Door says whose loop makes a run.
	Door = belaytype.Door
	// Result is the outcome of a run so far.
	Result = belaytype.Result
	// Problem is a call that did not give a proper result, or that the undoing of its run has dealt with.
	Problem = belaytype.Problem
	// Pending is a step that a run is paused on.
	Pending = belaytype.Pending
	// PendingCause says why a step is paused.
	PendingCause = belaytype.PendingCause
	// PendingKind says what a step is paused for.
	PendingKind = belaytype.PendingKind
	// PausedError is the error of a run that waits for a person or for a time.
	PausedError = belaytype.PausedError
	// FailedError is the error of a run whose try has failed.
	FailedError = belaytype.FailedError
	// StepError is the error of a [Do] whose step has failed for good.
	StepError = belaytype.StepError
	// Event is something that happens in a run.
	Event = belaytype.Event
	// EventKind says what an [Event] reports.
	EventKind = belaytype.EventKind
	// RouteHealth is what one process knows of a model or of a tool's route.
	RouteHealth = belaytype.RouteHealth
	// Cost is what model requests have cost.
	Cost = belaytype.Cost
	// Timeline is all that has happened in a run.
	Timeline = belaytype.Timeline
	// Step is one model request or tool call, with all its attempts.
	Step = belaytype.Step
	// Attempt is one sending of a step, or one check on it.
	Attempt = belaytype.Attempt
	// Mark is something that happened to a run between its steps.
	Mark = belaytype.Mark
	// StepKind says what a step is for.
	StepKind = belaytype.StepKind
	// StepStatus is where a step stands.
	StepStatus = belaytype.StepStatus
	// Delivery says whether a failed attempt may have had its effect.
	Delivery = belaytype.Delivery
	// Decision is what followed an attempt that brought no result.
	Decision = belaytype.Decision
	// MarkKind says what a [Mark] records.
	MarkKind = belaytype.MarkKind
	// RunFilter selects runs.
	RunFilter = belaytype.RunFilter
	// RunSummary is what is known of a run without reading its journal.
	RunSummary = belaytype.RunSummary
	// Lesson is what fixed a rejected call.
	Lesson = belaytype.Lesson
	// StatsFilter selects what [Runtime.Stats] counts.
	StatsFilter = belaytype.StatsFilter
	// Stats is how tools and models have fared.
	Stats = belaytype.Stats
	// StatsRow holds the figures of a tool or a model.
	StatsRow = belaytype.StatsRow
	// StatsRoute counts the attempts that a tool or a model made on one route.
	StatsRoute = belaytype.StatsRoute
	// StatsBucket counts the attempts that ended in one stretch of time.
	StatsBucket = belaytype.StatsBucket
	// PruneOptions says which runs [Runtime.Prune] deletes.
	PruneOptions = belaytype.PruneOptions
	// PruneReport is what [Runtime.Prune] has done.
	PruneReport = belaytype.PruneReport
	// ForgetOptions says what [Runtime.Forget] erases.
	ForgetOptions = belaytype.ForgetOptions
	// ForgetReport is what [Runtime.Forget] has done.
	ForgetReport = belaytype.ForgetReport
	// ForgottenRun is a run that has been erased.
	ForgottenRun = belaytype.ForgottenRun
	// KeptRun is a run that could not be pruned or forgotten.
	KeptRun = belaytype.KeptRun
	// ExportReport counts what [Runtime.Export] or [Runtime.Import] has moved.
	ExportReport = belaytype.ExportReport
	// LeftOut names the damaged logs that [Runtime.Export] could not copy.
	LeftOut = belaytype.LeftOut
)

// None sets a count or a duration to zero where 0 selects the default. The fields
// that take it say so.
const None = belaytype.None

// The values of [Reflect]. Package belaytype says what each means.
const (
	ReflectInline = belaytype.ReflectInline
	ReflectOff    = belaytype.ReflectOff
	ReflectStep   = belaytype.ReflectStep
)

// The values of [Effect]. Package belaytype says what each means.
const (
	Read       = belaytype.Read
	Idempotent = belaytype.Idempotent
	Keyed      = belaytype.Keyed
	Write      = belaytype.Write
)

// The values of [Repeat]. Package belaytype says what each means.
const (
	RepeatSkip  = belaytype.RepeatSkip
	RepeatRun   = belaytype.RepeatRun
	RepeatAsk   = belaytype.RepeatAsk
	RepeatNever = belaytype.RepeatNever
)

// The values of [Exhausted]. Package belaytype says what each means.
const (
	ExhaustedTell     = belaytype.ExhaustedTell
	ExhaustedEscalate = belaytype.ExhaustedEscalate
)

// The values of [Status]. Package belaytype says what each means.
const (
	StatusRunning   = belaytype.StatusRunning
	StatusPaused    = belaytype.StatusPaused
	StatusSucceeded = belaytype.StatusSucceeded
	StatusFailed    = belaytype.StatusFailed
	StatusCancelled = belaytype.StatusCancelled
)

// The values of [Door]. Package belaytype says what each means.
const (
	DoorAgent   = belaytype.DoorAgent
	DoorFlow    = belaytype.DoorFlow
	DoorGateway = belaytype.DoorGateway
)

// The values of [PendingKind]. Package belaytype says what each means.
const (
	PendingUnknown   = belaytype.PendingUnknown
	PendingApproval  = belaytype.PendingApproval
	PendingWaiting   = belaytype.PendingWaiting
	PendingEscalated = belaytype.PendingEscalated
	PendingSignal    = belaytype.PendingSignal
	PendingQuestion  = belaytype.PendingQuestion
	PendingProgram   = belaytype.PendingProgram
)

// The values of [PendingCause]. Package belaytype says what each means.
const (
	CausePolicy = belaytype.CausePolicy
	CauseFailed = belaytype.CauseFailed
	CauseNoUndo = belaytype.CauseNoUndo
)

// The values of [EventKind]. Package belaytype says what each means.
const (
	EventStepStarted = belaytype.EventStepStarted
	EventText        = belaytype.EventText
	EventReset       = belaytype.EventReset
	EventAttempt     = belaytype.EventAttempt
	EventStepEnded   = belaytype.EventStepEnded
	EventNotice      = belaytype.EventNotice
	EventResult      = belaytype.EventResult
	EventMark        = belaytype.EventMark
	EventBreaker     = belaytype.EventBreaker
	EventReplayed    = belaytype.EventReplayed
)

// The values of [StepKind]. Package belaytype says what each means.
const (
	KindModel       = belaytype.KindModel
	KindTool        = belaytype.KindTool
	KindReflection  = belaytype.KindReflection
	KindInterpreter = belaytype.KindInterpreter
	KindVetting     = belaytype.KindVetting
	KindUndo        = belaytype.KindUndo
)

// The values of [StepStatus]. Package belaytype says what each means.
const (
	StepOpen       = belaytype.StepOpen
	StepSucceeded  = belaytype.StepSucceeded
	StepDegraded   = belaytype.StepDegraded
	StepSkipped    = belaytype.StepSkipped
	StepCorrection = belaytype.StepCorrection
	StepFailed     = belaytype.StepFailed
	StepDenied     = belaytype.StepDenied
	StepUnknown    = belaytype.StepUnknown
	StepApproval   = belaytype.StepApproval
	StepWaiting    = belaytype.StepWaiting
	StepEscalated  = belaytype.StepEscalated
	StepSignal     = belaytype.StepSignal
	StepQuestion   = belaytype.StepQuestion
	StepProgram    = belaytype.StepProgram
)

// The values of [Delivery]. Package belaytype says what each means.
const (
	DeliveryNotRun  = belaytype.DeliveryNotRun
	DeliveryUnknown = belaytype.DeliveryUnknown
)

// The values of [Decision]. Package belaytype says what each means.
const (
	DecisionRetry     = belaytype.DecisionRetry
	DecisionNextRoute = belaytype.DecisionNextRoute
	DecisionRepair    = belaytype.DecisionRepair
	DecisionShrink    = belaytype.DecisionShrink
	DecisionCheck     = belaytype.DecisionCheck
	DecisionCorrect   = belaytype.DecisionCorrect
	DecisionTell      = belaytype.DecisionTell
	DecisionSkip      = belaytype.DecisionSkip
	DecisionPause     = belaytype.DecisionPause
	DecisionFail      = belaytype.DecisionFail
)

// The values of [MarkKind]. Package belaytype says what each means.
const (
	MarkStarted     = belaytype.MarkStarted
	MarkCrashed     = belaytype.MarkCrashed
	MarkInterrupted = belaytype.MarkInterrupted
	MarkResumed     = belaytype.MarkResumed
	MarkRetried     = belaytype.MarkRetried
	MarkPaused      = belaytype.MarkPaused
	MarkResolved    = belaytype.MarkResolved
	MarkApproved    = belaytype.MarkApproved
	MarkDenied      = belaytype.MarkDenied
	MarkWarned      = belaytype.MarkWarned
	MarkSucceeded   = belaytype.MarkSucceeded
	MarkFailed      = belaytype.MarkFailed
	MarkCancelled   = belaytype.MarkCancelled
	MarkSignalled   = belaytype.MarkSignalled
	MarkAnswered    = belaytype.MarkAnswered
	MarkUndoing     = belaytype.MarkUndoing
	MarkRewound     = belaytype.MarkRewound
	MarkForwarded   = belaytype.MarkForwarded
	MarkWithheld    = belaytype.MarkWithheld
)

// The values of [OnFailure]. Package belaytype says what each means.
const (
	FailureKeep = belaytype.FailureKeep
	FailureUndo = belaytype.FailureUndo
)

// The values of [UndoAction]. Package belaytype says what each means.
const (
	UndoSend     = belaytype.UndoSend
	UndoNothing  = belaytype.UndoNothing
	UndoLeave    = belaytype.UndoLeave
	UndoEscalate = belaytype.UndoEscalate
	UndoSettle   = belaytype.UndoSettle
)
