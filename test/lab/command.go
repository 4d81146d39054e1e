package lab

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"outrigger.dev/outrigger/test/lab/internal/process"
)

// Verb is what a Command does.
type Verb string

// The verbs, named as bin/lab's subcommands are.
const (
	VerbKill   Verb = "kill"
	VerbStart  Verb = "start"
	VerbFreeze Verb = "freeze"
	VerbThaw   Verb = "thaw"
	VerbLink   Verb = "link"
	VerbStock  Verb = "stock"
)

// Command is a request to the supervisor of a detached lab.
type Command struct {
	Verb    Verb   `json:"verb"`
	Cluster string `json:"cluster"`
	// Argument is a component, or the new state of the link or the stock.
	Argument string `json:"argument"`
}

// endpoint is how to reach a supervisor. It is on loopback, because the path of a Unix socket
// under the lab's directory could be too long. The token keeps other users out.
type endpoint struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

func (d directory) endpointFile() string { return d.run("supervisor.json") }

// Send has the supervisor of the lab in a directory carry out a command.
func Send(ctx context.Context, path string, command Command) error {
	e, err := findSupervisor(path)
	if err != nil {
		return err
	}
	body, err := json.Marshal(command)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", e.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("reaching the lab's supervisor: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	message, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("reading the supervisor's answer: %w", err)
	}
	return errors.New(string(bytes.TrimSpace(message)))
}

func findSupervisor(path string) (endpoint, error) {
	var e endpoint
	dir, err := newDirectory(path)
	if err != nil {
		return e, err
	}
	// A dead supervisor's port may be someone else's by now.
	if id, err := process.Recorded(dir.record(supervisorName)); err != nil || !id.Alive() {
		return e, fmt.Errorf("no lab is running in %s: start one with `lab up --dir %[1]s`", dir)
	}
	data, err := os.ReadFile(dir.endpointFile())
	if err != nil {
		return e, fmt.Errorf("the lab in %s is still starting: %w", dir, err)
	}
	err = json.Unmarshal(data, &e)
	return e, err
}

// serveCommands answers Send until the lab stops.
func (l *Lab) serveCommands() error {
	listener, err := listen()
	if err != nil {
		return err
	}
	e := endpoint{URL: "http://" + listener.Addr().String(), Token: rand.Text()}
	handle := func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(e.Token)) != 1 {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		var command Command
		err := json.NewDecoder(r.Body).Decode(&command)
		if err == nil {
			l.logf("%s %s %s %s", time.Now().Format(time.RFC3339Nano), command.Verb, command.Cluster, command.Argument)
			err = l.execute(r.Context(), command)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
	server := &http.Server{Handler: http.HandlerFunc(handle), ReadHeaderTimeout: probeTimeout}
	context.AfterFunc(l.ctx, func() { server.Close() })
	l.background.Go(func() { _ = server.Serve(listener) }) // it ends with ErrServerClosed

	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return writeFile(l.dir.endpointFile(), data)
}

func (l *Lab) execute(ctx context.Context, command Command) error {
	c, err := l.Cluster(command.Cluster)
	if err != nil {
		return err
	}
	if c == l.Source && (command.Verb == VerbLink || command.Verb == VerbStock) {
		return fmt.Errorf("%s acts on a target, and %s is not one", command.Verb, c.Name)
	}
	switch command.Verb {
	case VerbKill:
		return c.Kill(command.Argument)
	case VerbStart:
		return c.Start(ctx, command.Argument)
	case VerbFreeze:
		return c.Freeze(command.Argument)
	case VerbThaw:
		return c.Thaw(command.Argument)
	case VerbLink:
		return setLink(c.Link, command.Argument)
	case VerbStock:
		return setStock(c.Autoscaler, Stock(command.Argument))
	default:
		return fmt.Errorf("unknown command %q", command.Verb)
	}
}

func setLink(link *Link, state string) error {
	switch value, isDelay := strings.CutPrefix(state, "delay="); {
	case state == "cut":
		link.Cut()
	case state == "heal":
		link.Heal()
	case isDelay:
		delay, err := time.ParseDuration(value)
		if err != nil || delay < 0 {
			return fmt.Errorf("%q is not a delay: write one like delay=50ms", value)
		}
		link.Delay(delay)
	default:
		return fmt.Errorf("a link can be cut, heal or delay=DURATION, not %q", state)
	}
	return nil
}

func setStock(autoscaler *Autoscaler, stock Stock) error {
	if stock != InStock && stock != OutOfStock && stock != NeverDelivers {
		return fmt.Errorf("the stock can be %s, %s or %s, not %q", InStock, OutOfStock, NeverDelivers, stock)
	}
	autoscaler.SetStock(stock)
	return nil
}
