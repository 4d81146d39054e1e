package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"outrigger.dev/outrigger/test/lab/internal/process"
)

const (
	// readyMessage ends a supervisor's output if its lab has started.
	readyMessage = "The lab is ready.\n"
	stopTimeout  = 15 * time.Second
)

// Detach runs this program again with args that make it call Supervise, in a session of its own.
// It copies that process's output to out, and returns when the lab is ready or has failed.
func Detach(ctx context.Context, out io.Writer, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the supervisor: %w", err)
	}
	keep := context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })

	// The pipe ends when the supervisor exits, or turns its output to the log.
	var output bytes.Buffer
	_, err = io.Copy(io.MultiWriter(&output, out), pipe)
	if keep() && err == nil && bytes.Contains(output.Bytes(), []byte(readyMessage)) {
		return cmd.Process.Release()
	}
	_ = cmd.Process.Signal(syscall.SIGTERM)
	_ = cmd.Wait() // it has printed its reason
	return errors.New("the lab did not start")
}

// Supervise runs a lab, and serves Send's commands, until the context ends or the lab's
// directory is deleted. Links, autoscalers and the webhook's balancer live in this process.
func Supervise(ctx context.Context, opts Options) error {
	opts.supervised = true
	opts.Logf = func(format string, args ...any) { fmt.Printf(format+"\n", args...) }
	l, err := Start(ctx, opts)
	if err != nil {
		return err
	}
	defer l.Stop()
	if err := l.serveCommands(); err != nil {
		return err
	}

	log, err := os.OpenFile(l.dir.log(supervisorName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	fmt.Print(readyMessage)
	for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
		if err := unix.Dup2(int(log.Fd()), fd); err != nil {
			return fmt.Errorf("turning output to %s: %w", log.Name(), err)
		}
	}
	// With its directory gone, Down could never find this lab.
	for ctx.Err() == nil && exists(l.dir.lockFile()) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return nil
}

// Down stops the lab in a directory, even if its supervisor is dead or frozen, and leaves its
// files. It does nothing if no lab runs there.
func Down(ctx context.Context, path string) error {
	dir, err := newDirectory(path)
	if err != nil || !exists(dir.lockFile()) {
		return err
	}
	supervisor, err := process.Recorded(dir.record(supervisorName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The supervisor gets the first turn, because only it can reap its children.
	politely, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if supervisor.End(politely, syscall.SIGTERM) != nil {
		if err := supervisor.End(ctx, syscall.SIGKILL); err != nil {
			return err
		}
	}
	return dir.killRecorded(ctx)
}
