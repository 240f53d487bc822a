package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/belay/belay/internal/proc"
)

// tailSize is the most bytes kept of what a program prints.
const tailSize = 2 << 10

// process is a link to a program, over its standard input and output. Unlike
// the SDK's, it passes over lines that are no messages, stops writing when a
// call ends, and knows whether any of a request left.
type process struct {
	cmd      *exec.Cmd
	incoming chan jsonrpc.Message
	printed  tail

	// writer is held while stdin is written, and guards torn.
	writer chan struct{}
	stdin  *os.File
	// torn is set once stdin can take no more whole messages.
	torn bool
	// hungUp is set if the program closed a pipe before it was asked to.
	hungUp atomic.Bool

	closing sync.Once
	closed  chan struct{}
	exited  chan struct{}
}

func start(config Config) (*process, error) {
	if config.Dir != "" {
		if info, err := os.Stat(config.Dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("its working directory %q does not exist; create it or name another", config.Dir)
		}
	}
	p := &process{
		cmd:      exec.Command(locate(config), config.Args...), //nolint:gosec,noctx // The operator chose it, and Close ends it.
		incoming: make(chan jsonrpc.Message),
		writer:   make(chan struct{}, 1),
		closed:   make(chan struct{}),
		exited:   make(chan struct{}),
	}
	// With pipes of our own, Wait cannot close them on a response yet unread.
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer childOut.Close()

	p.stdin = stdin
	p.cmd.Dir, p.cmd.Env = config.Dir, environment(config.Env)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = childIn, childOut, &p.printed
	proc.Isolate(p.cmd)
	p.cmd.WaitDelay = closeTimeout // its children may hold stderr open
	if err := p.cmd.Start(); err != nil {
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w; install it or give its full path, and put any arguments in args", err)
		}
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	go p.receive(stdout)
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
		_ = proc.Kill(p.cmd)
		// A child that left the group may hold stdout open too.
		_ = stdout.SetReadDeadline(time.Now().Add(4 * closeTimeout))
	}()
	return p, nil
}

func (p *process) receive(stdout *os.File) {
	defer close(p.incoming)
	defer stdout.Close()
	for message := range messages(stdout, &p.printed) {
		select {
		case p.incoming <- message:
		case <-p.closed:
		}
	}
}

func (p *process) SessionID() string { return "" }

func (p *process) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message, ok := <-p.incoming:
		if ok {
			return message, nil
		}
		p.noteHangUp()
		return nil, fmt.Errorf("the program has ended: %w", io.EOF)
	case <-p.closed:
		return nil, io.EOF
	}
}

func (p *process) Write(ctx context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return unsent(err)
	}
	select {
	case p.writer <- struct{}{}:
		defer func() { <-p.writer }()
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return unsent(ctx.Err())
	case p.torn:
		return unsent(errSessionOver)
	}
	n, err := p.writeUntil(ctx, append(line, '\n'))
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil:
		p.noteHangUp()
		p.torn, err = true, errSessionOver
	default:
		p.torn, err = n > 0, ctx.Err()
	}
	if n > 0 {
		return lost(errors.New("the program stopped reading in mid-request"))
	}
	return unsent(err)
}

// writeUntil writes to a pipe that may be full, for no longer than ctx lasts.
func (p *process) writeUntil(ctx context.Context, line []byte) (int, error) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		if p.stdin.SetWriteDeadline(time.Now()) != nil {
			_ = p.stdin.Close() // pipes on Windows have no deadlines
		}
	})
	n, err := p.stdin.Write(line)
	if !stop() {
		<-interrupted
		_ = p.stdin.SetWriteDeadline(time.Time{})
	}
	return n, err
}

func (p *process) noteHangUp() {
	select {
	case <-p.closed:
	default:
		p.hungUp.Store(true)
	}
}

// Close returns once the program has exited.
func (p *process) Close() error {
	p.closing.Do(func() {
		close(p.closed)
		_ = p.stdin.Close()
		select {
		case <-p.exited:
		case <-time.After(closeTimeout):
			_ = proc.Kill(p.cmd)
			<-p.exited
		}
	})
	return nil
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cut = t.cut || len(t.text)+len(p) > tailSize
	t.text = append(t.text, p[max(0, len(p)-tailSize):]...)
	t.text = t.text[max(0, len(t.text)-tailSize):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.text)
	if t.cut {
		// The rest of a secret that was cut in two could not be masked.
		_, text, _ = strings.Cut(text, "\n")
	}
	return strings.ToValidUTF8(strings.TrimSpace(text), "\ufffd")
}
