package belaytype

// These are the words of a [Timeline]. Later versions may add to each list.

// StepKind says what a step is for.
type StepKind string

// The kinds of step. Belay itself adds all but the first two.
const (
	KindModel StepKind = "model"
	KindTool  StepKind = "tool"
	// KindReflection asks for a diagnosis: see [ReflectStep].
	KindReflection StepKind = "reflection"
	// KindInterpreter asks [Agent.Interpreter] to classify a failure.
	KindInterpreter StepKind = "interpreter"
	// KindVetting is the rejection of a final answer.
	KindVetting StepKind = "vetting"
	// KindUndo takes back the call that its id names, as "2.0.undo" does "2.0".
	KindUndo StepKind = "undo"
)

// StepStatus is where a step stands. One that is paused has the word of its [PendingKind].
type StepStatus string

// The statuses of a step.
const (
	StepOpen      StepStatus = "open"
	StepSucceeded StepStatus = "succeeded"
	// StepDegraded means that a stand-in answered.
	StepDegraded StepStatus = "degraded"
	// StepSkipped means that an earlier write's result stood in.
	StepSkipped StepStatus = "skipped"
	// StepCorrection means that the step failed by the model's own mistake.
	StepCorrection StepStatus = "correction"
	StepFailed     StepStatus = "failed"
	StepDenied     StepStatus = "denied"

	StepUnknown   StepStatus = "unknown"
	StepApproval  StepStatus = "approval"
	StepWaiting   StepStatus = "waiting"
	StepEscalated StepStatus = "escalated"
	StepSignal    StepStatus = "signal"
	StepQuestion  StepStatus = "question"
	StepProgram   StepStatus = "program"
)

// Delivery says whether a failed attempt may have had its effect.
type Delivery string

// The deliveries.
const (
	DeliveryNotRun  Delivery = "not_run"
	DeliveryUnknown Delivery = "unknown"
)

// Decision is what followed an attempt that brought no result. It is empty if a
// crash ended the attempt.
type Decision string

// The decisions.
const (
	DecisionRetry     Decision = "retry"
	DecisionNextRoute Decision = "next_route"
	// DecisionShrink asks the model again with a shorter history.
	DecisionShrink Decision = "shrink"
	// DecisionRepair sends a model its request again, with a change to the part that it has rejected.
	DecisionRepair Decision = "repair"
	// DecisionCheck asks [Tool.Check] whether the write ran.
	DecisionCheck Decision = "check"
	// DecisionCorrect tells the model of its mistake, and DecisionTell of any
	// other failure.
	DecisionCorrect Decision = "correct"
	DecisionTell    Decision = "tell"
	// DecisionSkip lets an earlier result stand in: that of an equal write, or an empty
	// answer that no other model has bettered.
	DecisionSkip  Decision = "skip"
	DecisionPause Decision = "pause"
	DecisionFail  Decision = "fail"
)

// MarkKind says what a [Mark] records.
type MarkKind string

// The kinds of mark.
const (
	// MarkStarted is for observers. A timeline has [Timeline.Created] instead.
	MarkStarted MarkKind = "started"
	// MarkCrashed is made when the last owner is found dead, and MarkInterrupted
	// when one leaves cleanly with work to do.
	MarkCrashed     MarkKind = "crashed"
	MarkInterrupted MarkKind = "interrupted"
	// MarkResumed continues a try, and MarkRetried begins a new one.
	MarkResumed   MarkKind = "resumed"
	MarkRetried   MarkKind = "retried"
	MarkPaused    MarkKind = "paused"
	MarkResolved  MarkKind = "resolved"
	MarkApproved  MarkKind = "approved"
	MarkDenied    MarkKind = "denied"
	MarkWarned    MarkKind = "warned"
	MarkSucceeded MarkKind = "succeeded"
	MarkFailed    MarkKind = "failed"
	MarkCancelled MarkKind = "cancelled"
	// MarkSignalled stores a signal, whose name is the reason, and MarkAnswered an answer to a question.
	MarkSignalled MarkKind = "signalled"
	MarkAnswered  MarkKind = "answered"
	// MarkUndoing asks for the run to be undone, and MarkRewound closes it in favour of a new run.
	MarkUndoing MarkKind = "undoing"
	MarkRewound MarkKind = "rewound"
	// MarkForwarded takes a program behind the gateway past a turn that it has
	// made before, and MarkWithheld keeps from it an answer that repeats a write.
	MarkForwarded MarkKind = "forwarded"
	MarkWithheld  MarkKind = "withheld"
)
