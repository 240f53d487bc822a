package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
)

// The ways to the provider.
const direct, bare, belay, liteLLM = "direct", "bare", "belay", "litellm"

// BareCommand is the subcommand under which the program must run [Bare].
const BareCommand = "gateway-bare"

// apiKey is made up, but looks like a real one, so that Belay does the work of masking it.
const apiKey = "sk-4fQ9zT2mLx7RbW1cYh8NdK3vPs6GjA5uEo0Xi" //nolint:gosec // No service takes it.

const startPatience = 5 * time.Minute

// proxy is one way to the provider. All but the direct one are a process.
type proxy struct {
	name, url string
	pid       int
	stop      func()
	runs      atomic.Int64
}

// nextURL returns where to send a request. For Belay, each one starts a run.
func (p *proxy) nextURL() string {
	if p.name == belay {
		return fmt.Sprint(p.url, "/runs/job-", p.runs.Add(1), chatPath)
	}
	return p.url + chatPath
}

// cpuTime returns the processor time that the process has used, or 0 on a system without /proc.
func (p *proxy) cpuTime() time.Duration {
	process, err := procfs.NewProc(p.pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// awaitIdle lets a proxy finish what it does after its answers, which must not slow the next proxy. It returns its [proxy.cpuTime].
func (p *proxy) awaitIdle() time.Duration {
	spent := p.cpuTime()
	for range 100 {
		time.Sleep(30 * time.Millisecond)
		before := spent
		if spent = p.cpuTime(); spent == before {
			break
		}
	}
	return spent
}

func startBare(ctx context.Context, o options, provider string) (*proxy, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return launch(ctx, o, bare, self, nil, func(port string) []string { return []string{BareCommand, "127.0.0.1:" + port, provider} })
}

// Bare is the child process that holds the standard library's reverse proxy.
func Bare(ctx context.Context, args []string, _, _ io.Writer) error {
	if len(args) != 2 {
		return errors.New("only the benchmark gateway starts this command")
	}
	provider, err := url.Parse(args[1])
	if err != nil {
		return err
	}
	forward := httputil.NewSingleHostReverseProxy(provider)
	forward.Transport = &http.Transport{MaxIdleConnsPerHost: slices.Max(crowds)}
	server := &http.Server{Addr: args[0], ReadHeaderTimeout: time.Minute, Handler: fullDuplex(forward)}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server.ListenAndServe()
}

// fullDuplex keeps a stream's first event from closing the request's body, which the proxy may still be reading.
func fullDuplex(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		next.ServeHTTP(w, r)
	})
}

// startBelay starts belay serve with no configuration, so its journal is SQLite's, and every commit is synced.
func startBelay(ctx context.Context, o options, provider string) (*proxy, error) {
	if o.belay == "" {
		fmt.Fprintln(o.log, "building belay")
		o.belay = filepath.Join(o.dir, "belay.exe")
		build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", o.belay, "./cmd/belay")
		if out, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("cannot build belay; run this in the folder bench, or give --belay: %w\n%s", err, out)
		}
	}
	return launch(ctx, o, belay, o.belay, []string{"OPENAI_BASE_URL=" + provider + "/v1"},
		func(port string) []string { return []string{"serve", "--listen", "127.0.0.1:" + port} })
}

// startLiteLLM starts one worker with no database and no callbacks. It reads its lists from its package, and so fetches nothing.
func startLiteLLM(ctx context.Context, o options, provider string) (*proxy, error) {
	config := fmt.Sprintf(`{"model_list": [{"model_name": "scripted", "litellm_params": {"model": "openai/scripted", "api_base": %q, "api_key": %q}}], `+
		`"general_settings": {"master_key": %[2]q}, "litellm_settings": {"telemetry": false}}`, provider+"/v1", apiKey)
	if err := os.WriteFile(filepath.Join(o.dir, "litellm.yaml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	env := []string{"LITELLM_MODE=PRODUCTION", "LITELLM_LOG=ERROR", "HF_HUB_OFFLINE=1"}
	for _, list := range []string{"MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"} {
		env = append(env, "LITELLM_LOCAL_"+list+"=True")
	}
	return launch(ctx, o, liteLLM, o.litellm, env, func(port string) []string {
		return []string{"--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port, "--num_workers", "1", "--telemetry", "False"}
	})
}

// launch starts a program, and waits until it listens. It inherits no variables, so no key, proxy or collector of the user's reaches it.
func launch(ctx context.Context, o options, name, program string, env []string, args func(port string) []string) (*proxy, error) {
	program, err := exec.LookPath(program)
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().(*net.TCPAddr)
	_ = free.Close()
	log, err := os.Create(filepath.Join(o.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.CommandContext(ctx, program, args(strconv.Itoa(address.Port))...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = o.dir, slices.Concat(env, []string{"HOME=" + o.dir, "DO_NOT_TRACK=1"}), log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Its output says more than its status.
		close(ended)
	}()
	p := &proxy{name: name, url: "http://" + address.String(), pid: cmd.Process.Pid, stop: func() {
		_ = cmd.Process.Kill()
		<-ended
	}}
	defer time.AfterFunc(startPatience, p.stop).Stop()
	for {
		if conn, err := net.Dial("tcp", address.String()); err == nil {
			return p, conn.Close()
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ended:
			said, _ := os.ReadFile(log.Name())
			return nil, errors.Join(context.Cause(ctx), fmt.Errorf("%s did not come to listen on %s:\n%s", name, address, said))
		}
	}
}
