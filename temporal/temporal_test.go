package temporal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/proto"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/testkit/devserver"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// rig is a fleet with a store and a task queue of its own, and an agent that
// charges once and is then done.
type rig struct {
	*testing.T
	*Fleet
	ctx     context.Context
	store   journal.Store
	agent   *belay.Agent
	tool    *belay.Tool
	in      belay.Input
	charges atomic.Int32
	// during, if set, runs inside each charge.
	during func()
}

func TestOnARealServer(t *testing.T) {
	server := devserver.ForTest(t)
	var all sync.WaitGroup
	for name, test := range map[string]func(*rig){
		"a run is made once, and Temporal learns nothing of it": testRun,
		"a pause holds no worker, and ends at a wake":           testApproval,
		"a decision without a wake is noticed":                  testNoWake,
		"a wait is a timer":                                     testWaiting,
		"only a submission starts a new try":                    testFailure,
		"a store's failure is retried with no second write":     testStoreFailure,
		"shutdown drains a write in flight":                     testDrain,
		"a write may outlast the heartbeat's timeout":           testLongWrite,
		"a run with another owner is left to it":                testOwned,
		"the history is bounded":                                testBoundedHistory,
		"a worker without the run does not end its workflow":    testWrongStore,
		"every kind of wait has a timer":                        testTimeouts,
		"a workflow takes a signal and an answer":               testWorkflow,
		"a run that has ended is undone":                        testUndo,
		"the run that a rewind makes is found":                  testRewind,
	} {
		// They mostly wait, so they all go at once however few the processors.
		all.Go(func() { t.Run(name, func(t *testing.T) { test(newRig(t, server.Client)) }) })
	}
	all.Wait()
}

func newRig(t *testing.T, connection client.Client) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, store: journal.NewMemory(), in: belay.Input{RunID: "r1", Prompt: "private prompt"}}
	r.Fleet = &Fleet{Client: connection, TaskQueue: t.Name()}
	r.Fleet = r.on(r.store)
	r.tool = belay.NewTool("charge", "Charge.", belay.Write, func(context.Context, struct{}) (string, error) {
		if r.charges.Add(1); r.during != nil {
			r.during()
		}
		return "private receipt", nil
	})
	r.agent = &belay.Agent{Name: "billing", Tools: []*belay.Tool{r.tool},
		Models: []model.Model{belaytest.Turns(belaytest.Call("charge", "{}"), belaytest.Say("private answer"))}}
	return r
}

// on returns the fleet as another process would have it.
func (r *rig) on(store journal.Store) *Fleet {
	rt, err := belay.New(belay.Config{Store: store})
	r.ok(err)
	return &Fleet{Runtime: rt, Client: r.Client, TaskQueue: r.TaskQueue, Concurrency: 1}
}

// work starts a worker. Its stop returns when the worker has.
func (r *rig) work(f *Fleet) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var worker sync.WaitGroup
	worker.Go(func() {
		if err := f.Work(ctx, r.agent); err != nil {
			r.Error(err)
		}
	})
	stop = func() {
		cancel()
		worker.Wait()
	}
	r.Cleanup(stop)
	return stop
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) run(want belay.Status) *belay.Result {
	r.Helper()
	result, err := r.Fleet.Run(r.ctx, r.agent, r.in)
	if result == nil || result.Status != want || err != nil && !engine.IsOutcome(err) || (err == nil) != (want == belay.StatusSucceeded) {
		r.Fatalf("got %+v and error %v, want a run that is %s", result, err, want)
	}
	return result
}

func (r *rig) submit() {
	r.Helper()
	_, err := r.Submit(r.ctx, r.agent, r.in)
	r.ok(err)
}

func (r *rig) workflow() string { return workflowID(r.TaskQueue, r.in.RunID) }

// ends waits for the workflow, and checks its result and the service's count.
func (r *rig) ends(want belay.Status, charges int32) {
	r.Helper()
	var got belay.Status
	r.ok(r.Client.GetWorkflow(r.ctx, r.workflow(), "").Get(r.ctx, &got))
	if got != want || r.charges.Load() != charges {
		r.Fatalf("the run is %s after %d charges, want %s after %d", got, r.charges.Load(), want, charges)
	}
}

// history returns the events of the latest execution, with their payloads.
func (r *rig) history() (events []string) {
	for all := r.Client.GetWorkflowHistory(r.ctx, r.workflow(), "", false, 0); all.HasNext(); {
		event, err := all.Next()
		r.ok(err)
		raw, err := proto.Marshal(event)
		r.ok(err)
		events = append(events, fmt.Sprintf("%s %s", event.GetEventType(), raw))
	}
	return events
}

// sleeps returns once the workflow waits on a timer.
func (r *rig) sleeps() {
	for events := r.history(); !strings.HasPrefix(events[len(events)-1], "TimerStarted"); events = r.history() {
		time.Sleep(10 * time.Millisecond)
	}
}

func (r *rig) keptPrivate() {
	r.Helper()
	if history := strings.Join(r.history(), "\n"); strings.Contains(history, "private") || !strings.Contains(history, `"run_id"`) {
		r.Errorf("the history should hold the run's id and none of its text:\n%q", history)
	}
}

func testRun(r *rig) {
	r.in.RunID = strings.Repeat("é", 100)
	r.tool.Routes = belaytest.Inject(r.tool, belaytest.Unreachable).Routes
	var seen []string
	for event, err := range r.Stream(r.ctx, r.agent, r.in) {
		r.ok(err)
		if event.Kind == belay.EventNotice && strings.Contains(event.Text, "waiting for a worker") {
			r.work(r.on(r.store))
			r.work(r.on(r.store))
		} else if event.Step == nil || event.Step.Tool != "" {
			seen = append(seen, string(event.Kind))
		}
	}
	if want := []string{"step_started", "attempt", "step_ended", "result"}; !slices.Equal(seen, want) {
		r.Errorf("got the events %v, want %v", seen, want)
	}
	if output := r.run(belay.StatusSucceeded).Output; output != "private answer" {
		r.Errorf("got the output %q", output)
	}
	r.ends(belay.StatusSucceeded, 1)
	r.keptPrivate()
	r.ok(r.Wake(r.ctx, r.in.RunID))
}

func testApproval(r *rig) {
	r.tool.NeedsApproval = belay.Always
	r.work(r.Fleet)
	step := r.run(belay.StatusPaused).Pending[0].Step

	r.in.RunID = "r2" // The worker's one place is free for it.
	r.run(belay.StatusPaused)
	r.ok(r.Runtime.Cancel(r.ctx, "r2"))
	r.ok(r.Wake(r.ctx, "r2"))
	r.ends(belay.StatusCancelled, 0)

	r.in.RunID = "r1"
	r.ok(r.Runtime.Approve(r.ctx, "r1", step))
	r.run(belay.StatusSucceeded)
	r.ends(belay.StatusSucceeded, 1)
	r.keptPrivate()
}

func testNoWake(r *rig) {
	r.tool.NeedsApproval = belay.Always
	r.work(r.Fleet)
	step := r.run(belay.StatusPaused).Pending[0].Step
	r.sleeps()
	r.ok(r.Runtime.Approve(r.ctx, "r1", step))
	r.ends(belay.StatusSucceeded, 1)
}

func testWaiting(r *rig) {
	r.tool.Routes = belaytest.Inject(r.tool, belaytest.Throttled(3*time.Second)).Routes
	r.agent.Retry.MaxWait = belay.None
	r.work(r.Fleet)
	r.submit()
	r.sleeps()
	r.ends(belay.StatusSucceeded, 1)
}

func testFailure(r *rig) {
	m := belaytest.Script(belaytest.Failure(failure.Refused), belaytest.Say("done"))
	r.agent.Models = []model.Model{m}
	r.work(r.Fleet)
	r.run(belay.StatusFailed)
	r.ends(belay.StatusFailed, 0)

	// This is Temporal repeating an activity whose result it never got.
	_, err := r.Client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: r.workflow(), TaskQueue: r.TaskQueue}, workflowType, assignment{RunID: "r1"})
	r.ok(err)
	r.ok(r.Wake(r.ctx, "r1"))
	r.ends(belay.StatusFailed, 0)
	if n := len(m.Requests()); n != 1 {
		r.Fatalf("the model was asked %d times, want once", n)
	}
	if try := r.run(belay.StatusSucceeded).Try; try != 2 {
		r.Errorf("got try %d, want 2", try)
	}
}

// flaky loses the append that follows a call of fail.
type flaky struct {
	journal.Store
	failing atomic.Bool
}

func (f *flaky) Append(ctx context.Context, batch journal.Batch) error {
	if f.failing.Swap(false) {
		return errors.New("a private disk is full")
	}
	return f.Store.Append(ctx, batch)
}

func testStoreFailure(r *rig) {
	store := &flaky{Store: r.store}
	r.during = func() { store.failing.Store(true) }
	r.work(r.on(store))
	pending := r.run(belay.StatusPaused).Pending[0]
	r.ok(r.Runtime.ResolveDone(r.ctx, "r1", pending.Step, "receipt"))
	r.ok(r.Wake(r.ctx, "r1"))
	r.ends(belay.StatusSucceeded, 1)
	r.keptPrivate()
}

func testDrain(r *rig) {
	arrived, release, stopped := make(chan struct{}), make(chan struct{}), make(chan struct{})
	r.during = func() {
		close(arrived)
		<-release
	}
	stop := r.work(r.Fleet)
	r.submit()
	<-arrived
	go func() {
		stop()
		close(stopped)
	}()
	select {
	case <-stopped:
		r.Error("the worker stopped with a write in flight")
	case <-time.After(2 * time.Second):
	}
	close(release)
	<-stopped

	r.work(r.on(r.store))
	r.ends(belay.StatusSucceeded, 1)
	r.marked("interrupted", "crashed")
}

func (r *rig) marked(want, unwanted string) {
	r.Helper()
	timeline, err := r.Runtime.Show(r.ctx, r.in.RunID)
	r.ok(err)
	if marks := fmt.Sprint(timeline.Marks); !strings.Contains(marks, want) || strings.Contains(marks, unwanted) {
		r.Errorf("got the marks %s, want %s and not %s", marks, want, unwanted)
	}
}

func testLongWrite(r *rig) {
	r.during = func() { time.Sleep(heartbeatTimeout + 2*heartbeatInterval) }
	r.work(r.Fleet)
	r.submit()
	r.ends(belay.StatusSucceeded, 1)
	for all := r.Client.GetWorkflowHistory(r.ctx, r.workflow(), "", false, 0); all.HasNext(); {
		event, err := all.Next()
		r.ok(err)
		if attempt := event.GetActivityTaskStartedEventAttributes().GetAttempt(); attempt > 1 {
			r.Errorf("the activity took %d attempts", attempt)
		}
	}
}

func testOwned(r *rig) {
	r.submit()
	owner, err := r.store.Acquire(r.ctx, journal.Log{Kind: "run", Name: "r1"})
	r.ok(err)
	r.work(r.Fleet)
	r.sleeps()
	if r.charges.Load() != 0 {
		r.Error("the worker charged for a run that it did not own")
	}
	r.ok(r.store.Release(r.ctx, owner))
	r.ends(belay.StatusSucceeded, 1)
}

func testBoundedHistory(r *rig) {
	r.tool.NeedsApproval = belay.Always
	r.work(r.Fleet)
	step := r.run(belay.StatusPaused).Pending[0].Step
	for longest, now := 0, 0; now >= longest; now = len(r.history()) {
		if longest = now; longest > 2000 {
			r.Fatalf("the history has %d events", longest)
		}
		r.ok(r.Wake(r.ctx, "r1"))
		r.sleeps()
	}
	r.ok(r.Runtime.Approve(r.ctx, "r1", step))
	r.ok(r.Wake(r.ctx, "r1"))
	r.ends(belay.StatusSucceeded, 1)
}

func testWrongStore(r *rig) {
	stop := r.work(r.on(journal.NewMemory()))
	r.submit()
	r.sleeps()
	stop()
	r.work(r.Fleet)
	r.ends(belay.StatusSucceeded, 1)
}

func TestAnIncompleteFleetIsBadUsage(t *testing.T) {
	var f Fleet
	_, submitted := f.Submit(t.Context(), nil, belay.Input{})
	_, ran := f.Run(t.Context(), nil, belay.Input{})
	for _, err := range []error{submitted, ran, f.Wake(t.Context(), "r1"), f.Work(t.Context(), nil)} {
		if !errors.Is(err, belay.ErrUsage) {
			t.Errorf("got %v, want ErrUsage", err)
		}
	}
}
