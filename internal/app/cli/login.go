package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// loginPatience is how long a person has to log in.
const loginPatience = 10 * time.Minute

func (a *app) loginCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login SERVER",
		Short: "Log in to an MCP server that wants OAuth",
		Long: `Log in to an MCP server that wants OAuth. The tokens are kept in a private file, and
renewed as they expire. Delete that file to log out.

The address of the login page is printed. If you open it on another machine, your browser
ends at a page that does not load: paste that page's address here.`,
		Args: operands("SERVER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.login(cmd.Context(), args[0], !noBrowser && isTerminal(a.env.Stderr))
		},
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address of the login page")
	return cmd
}

func (a *app) login(ctx context.Context, name string, browse bool) error {
	file, err := a.load()
	if err != nil {
		return err
	}
	_, _ = a.sealKeys(file) // A login needs none, and its browser must not inherit one.
	login, err := file.Login(name)
	if err != nil {
		return err
	}
	defer login.Server.Close()
	ctx, cancel := context.WithTimeout(ctx, loginPatience)
	defer cancel()

	back, _ := url.Parse(cmp.Or(login.RedirectURL, "http://127.0.0.1:0/callback")) // The configuration has checked it.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", back.Host)
	if err != nil {
		return fmt.Errorf("cannot listen for the browser's return: %w", err)
	}
	defer listener.Close()
	if back.Port() == "0" {
		back.Host = listener.Addr().String()
	}
	login.RedirectURL = back.String()
	login.Visit = func(ctx context.Context, address string) (url.Values, error) {
		a.err.printf("Open this address to log in to %s:\n\n  %s\n\n", oneLine(name), oneLine(address))
		a.err.printf("If your browser is on another machine, paste the address at which it ends up.\n")
		if browse {
			openBrowser(address)
		}
		return a.awaitReturn(ctx, listener, address)
	}
	if err := login.Server.Login(ctx, login.Login); err != nil {
		return err
	}
	if a.json {
		return a.out.printJSON(map[string]string{"server": name, "token_file": login.TokenFile})
	}
	a.out.printf("You are logged in to %s. The tokens are in %s.\n", oneLine(name), oneLine(login.TokenFile))
	return nil
}

// awaitReturn returns the query with which a browser has come back from address, to the listener or by way of
// standard input. It passes over any that belongs to another login.
func (a *app) awaitReturn(ctx context.Context, listener net.Listener, address string) (url.Values, error) {
	sent, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	returned := make(chan url.Values, 1)
	offer := func(query url.Values) bool {
		if query.Get("state") != sent.Query().Get("state") {
			return false
		}
		select {
		case returned <- query:
		default:
		}
		return true
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !offer(r.URL.Query()) {
			http.Error(w, "This is not the login that Belay is waiting for.", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "You can close this page, and go back to the terminal.")
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // The browser is to get its page.
	}()
	go func() {
		for lines := bufio.NewScanner(a.env.Stdin); lines.Scan(); {
			if pasted, err := url.Parse(strings.TrimSpace(lines.Text())); err == nil && offer(pasted.Query()) {
				return
			}
			a.warn("that is not the address at which this login has ended; copy all of it from the browser")
		}
	}()
	select {
	case query := <-returned:
		return query, nil
	case <-ctx.Done():
		return nil, errors.New("nobody has logged in within " + span(loginPatience))
	}
}

// openBrowser may fail, since the address has been printed.
func openBrowser(address string) {
	command := map[string][]string{"darwin": {"open"}, "windows": {"rundll32", "url.dll,FileProtocolHandler"}}[runtime.GOOS]
	if command == nil {
		command = []string{"xdg-open"}
	}
	browser := exec.Command(command[0], append(command[1:], address)...) //nolint:gosec,noctx // It is a web address, and the browser outlives the command.
	if browser.Start() == nil {
		go func() { _ = browser.Wait() }()
	}
}
