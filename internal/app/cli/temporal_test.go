//go:build unix

package cli

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/testkit/devserver"
)

func TestOnTemporal(t *testing.T) {
	t.Parallel()
	server := devserver.ForTest(t)
	var all sync.WaitGroup
	for name, test := range map[string]func(*testing.T, string){
		"approval": testFleetApproval, "kill": testFleetKill, "drain": testFleetDrain, "failure": testFleetFailure, "TLS": testFleetTLS,
		"signal": testFleetSignal, "undo": testFleetUndo, "rewind": testFleetRewind,
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, server.Addr) }) })
	}
	all.Wait()
}

// onFleet has the folder's commands use Temporal, and a task queue of their own.
func (f *folder) onFleet(address string) *folder {
	f.env = append(f.env, "BELAY_TEMPORAL="+address, "BELAY_TEMPORAL_TASK_QUEUE="+f.Name())
	return f
}

func (f *folder) worker(args ...string) *process {
	p := f.prepare(append([]string{"worker"}, args...)...).start()
	p.err.await(f.T, "Working for agent")
	return p
}

func (p *process) sent(signal syscall.Signal) *process {
	if err := p.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
	return p
}

func testFleetApproval(t *testing.T, address string) {
	pay := newService(t)
	f := configured(t, newModel(t, charge, done), pay.tool("approve: true"))
	flag := "--temporal=" + address
	f.worker(flag)
	wantInOrder(t, f.belay(3, "run", flag, "--run-id", "r1", "Charge.").err,
		"belay approve r1 1.0", "--temporal "+address, "To follow: belay resume r1 --temporal "+address+" --wait")
	follower := f.prepare("resume", flag, "--wait", "r1").start()
	follower.err.await(t, "Waiting.")
	wantAbsent(t, f.belay(0, "approve", flag, "r1", "1.0").err, "warning")
	wantExactly(t, follower.exits(0).out, "done\n")
	wantInOrder(t, f.belay(0, "run", flag, "--json", "--run-id", "r1", "Charge.").out, `"status":"succeeded"`)
	wantInOrder(t, f.belay(2, "run", flag, "--run-id", "r1", "Another prompt.").err, "another prompt")
	pay.wantCharges(t, 1)
}

func testFleetKill(t *testing.T, address string) {
	pay := newSlowService(t)
	f := configured(t, newModel(t, charge, done), pay.tool("")).onFleet(address)
	first := f.worker()
	follower := f.prepare("run", "--run-id", "r1", "Charge.").start()
	pay.awaitCharge(t)
	first.sent(syscall.SIGKILL).exits(-1)
	f.worker()
	wantInOrder(t, follower.exits(3).err, "continuing after a crash", "may or may not have run")
	f.belay(0, "resolve", "r1", "1.0", "--done", "receipt")
	wantExactly(t, f.belay(0, "resume", "r1").out, "done\n")
	pay.wantCharges(t, 1)
}

func testFleetDrain(t *testing.T, address string) {
	pay := newSlowService(t)
	f := configured(t, newModel(t, charge, done), pay.tool("")).onFleet(address)
	first := f.worker()
	follower := f.prepare("run", "--run-id", "r1", "Charge.").start()
	pay.awaitCharge(t)
	wantInOrder(t, follower.sent(syscall.SIGINT).exits(130).err, "the workers go on")
	first.sent(syscall.SIGTERM).err.await(t, "Stopping.")
	close(pay.release)
	first.exits(0)
	f.worker()
	wantExactly(t, f.belay(0, "resume", "r1").out, "done\n")
	pay.wantCharges(t, 1)
}

func testFleetFailure(t *testing.T, address string) {
	f := configured(t, newModel(t, reply{status: http.StatusUnauthorized}, done), "").onFleet(address)
	f.worker()
	wantInOrder(t, f.belay(1, "run", "--run-id", "r1", "Hello.").err, "The run failed", "To try again")
	wantInOrder(t, f.belay(0, "resume", "r1", "--json").out, `"try":2`)
	wantInOrder(t, f.belay(1, "run", "--namespace", "nowhere", "Hello.").err, "is recorded", "nowhere")
}

func testFleetSignal(t *testing.T, address string) {
	f, m := waiting(t, "signal: {name: paid, timeout: 3d}", "{}")
	f.onFleet(address).worker()
	f.belay(3, "run", "--run-id", "r1", "Go.")
	wantAbsent(t, f.belay(0, "signal", "r1", "paid", `"rcpt-9"`).err, "warning")
	f.awaitStatus("r1", "succeeded")
	wantInOrder(t, m.lastRequest(), "rcpt-9")
}

// awaitStatus waits for the workers without waking them, as resume would.
func (f *folder) awaitStatus(runID, status string) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); gjson.Get(f.belay(0, "show", runID, "--json").out.String(), "status").Str != status; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("run %s has not %s", runID, status)
		}
	}
}

// chargedOnFleet has the workers make a run with a charge.
func chargedOnFleet(t *testing.T, address string, replies ...reply) (*folder, *shop) {
	s := newShop(t)
	tool := fmt.Sprintf("tools: {charge: {routes: [{http: {url: %[1]s/charge}}], undo: {http: {url: %[1]s/refund}}}}", s.url)
	f := configured(t, newModel(t, replies...), tool).onFleet(address)
	f.worker()
	f.belay(0, "run", "--run-id", "r1", "Charge.")
	return f, s
}

const charged, refunded = `/charge "invoice":"17"`, `/refund "invoice":"17"`

func testFleetUndo(t *testing.T, address string) {
	f, s := chargedOnFleet(t, address, charge, done)
	for range 2 {
		wantInOrder(t, f.belay(0, "undo", "r1").err, "1 call undone")
	}
	s.want(t, charged, refunded)
}

func testFleetRewind(t *testing.T, address string) {
	f, s := chargedOnFleet(t, address, charge, done, charge, done, charge, done)
	wantAbsent(t, f.belay(0, "rewind", "r1", "--to", "1", "--run-id", "r2").err, "warning")
	f.awaitStatus("r2", "succeeded")
	s.want(t, charged)
	f.belay(0, "rewind", "r2", "--to", "1", "--run-id", "r3", "--undo")
	f.awaitStatus("r3", "succeeded")
	s.want(t, charged, refunded, charged)
}

func testFleetTLS(t *testing.T, address string) {
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is needed")
	}
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	front, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates, NextProtos: []string{"h2"}})
	if err != nil {
		t.Fatal(err)
	}
	defer front.Close()
	seen := newTranscript()
	go func() {
		for outer, err := front.Accept(); err == nil; outer, err = front.Accept() {
			if inner, err := net.Dial("tcp", address); err == nil {
				go forward(inner, io.TeeReader(outer, seen))
				go forward(outer, inner)
			}
		}
	}()

	f := configured(t, newModel(t, done), "").onFleet("tls://" + front.Addr().String())
	wantInOrder(t, f.belay(1, "worker").err, "cannot reach Temporal", "certificate")
	f.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	// HTTP/2 does not compress a header of such rare characters.
	const key = "<<<<{{{{^^^^"
	f.env = append(f.env, "SSL_CERT_FILE=ca.pem", apiKeyVariable+"="+key)
	f.worker()
	wantExactly(t, f.belay(0, "run", "Hello.").out, "done\n")
	seen.await(t, "Bearer "+key)
}

func forward(to io.WriteCloser, from io.Reader) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}

func TestWithoutTemporal(t *testing.T) {
	t.Parallel()
	// Something listens here, but it is not Temporal.
	stranger := listen(t, func(http.ResponseWriter, *http.Request) {})[len("http://"):]
	f := configured(t, newModel(t, charge, done), newService(t).tool("approve: true"))
	for want, args := range map[string][]string{
		"--temporal is missing": {"worker"},
		"--temporal is empty":   {"run", "--temporal=", "Hello."},
		"needs --temporal":      {"run", "--task-queue=q", "Hello."},
		"HOST:PORT":             {"approve", "r1", "1.0", "--temporal=http://" + stranger},
		"--concurrency":         {"worker", "--temporal", stranger, "--concurrency=0"},
		"in memory":             {"worker", "--temporal", stranger, "--store=memory:"},
	} {
		wantInOrder(t, f.belay(2, args...).err, want)
	}
	wantInOrder(t, f.belay(1, "run", "--run-id", "r1", "--temporal", stranger, "Charge.").err, "cannot reach Temporal")
	f.belay(2, "show", "r1")

	f.belay(3, "run", "--run-id", "r1", "Charge.")
	wantInOrder(t, f.belay(0, "approve", "r1", "1.0", "--temporal", stranger).err, "is approved", "warning", "five minutes")
	f.belay(0, "resume", "r1")

	f.env = []string{apiKeyVariable + "=key"}
	wantInOrder(t, f.belay(2, "worker", "--temporal", stranger).err, "only over TLS")
}
