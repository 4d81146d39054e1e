package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Identity names one process for good. A PID alone does not, because PIDs are reused.
type Identity struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
}

// Record writes the identity of the process pid to a file.
func Record(path string, pid int) error {
	// A process that has already exited gets an identity that matches nothing.
	started, _ := startTime(pid)
	data, err := json.Marshal(Identity{PID: pid, Started: started})
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// Recorded reads what Record wrote.
func Recorded(path string) (Identity, error) {
	var id Identity
	data, err := os.ReadFile(path)
	if err != nil || len(data) == 0 { // empty if the writer was killed at that moment
		return id, err
	}
	if err := json.Unmarshal(data, &id); err != nil {
		return id, fmt.Errorf("reading %s: %w", path, err)
	}
	return id, nil
}

// Alive reports whether this very process exists. A frozen process does, and a zombie does not.
func (id Identity) Alive() bool {
	started, ok := startTime(id.PID)
	return ok && started == id.Started
}

// End sends the process a signal, unless it is gone, and waits for it to exit.
func (id Identity) End(ctx context.Context, signal syscall.Signal) error {
	// A frozen process acts on no signal but SIGKILL until it is thawed.
	for _, s := range []syscall.Signal{signal, syscall.SIGCONT} {
		if !id.Alive() {
			return nil
		}
		if err := syscall.Kill(id.PID, s); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("signalling process %d: %w", id.PID, err)
		}
	}
	gone := func(context.Context) (bool, error) { return !id.Alive(), nil }
	if err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, gone); err != nil {
		return fmt.Errorf("waiting for process %d to exit: %w", id.PID, err)
	}
	return nil
}
