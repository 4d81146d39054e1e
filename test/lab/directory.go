package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"outrigger.dev/outrigger/test/lab/internal/process"
)

const supervisorName = "supervisor"

// directory is the absolute path of a lab's files. The lab owns kubeconfig, state/ and its own
// files in logs/, and touches nothing else.
type directory string

func newDirectory(path string) (directory, error) {
	if path == "" {
		return "", errors.New("the lab needs a directory")
	}
	abs, err := filepath.Abs(path)
	return directory(abs), err
}

func (d directory) kubeconfig() string { return filepath.Join(string(d), "kubeconfig") }
func (d directory) logs() string       { return filepath.Join(string(d), "logs") }

func (d directory) log(name string) string {
	return filepath.Join(d.logs(), strings.ReplaceAll(name, "/", "-")+".log")
}

func (d directory) state(elem ...string) string {
	return filepath.Join(append([]string{string(d), "state"}, elem...)...)
}

// lockFile marks the directory as a lab's, and is locked while that lab runs.
func (d directory) lockFile() string { return d.state("lab.lock") }

// run names a file of the latest run. The next run starts without it.
func (d directory) run(elem ...string) string {
	return d.state(append([]string{"run"}, elem...)...)
}

func (d directory) records() string { return d.run("processes") }

func (d directory) record(name string) string {
	return filepath.Join(d.records(), strings.ReplaceAll(name, "/", "-"))
}

func (d directory) recordSupervisor() error {
	return process.Record(d.record(supervisorName), os.Getpid())
}

// claim takes the directory for a new lab, and clears away what an earlier one left.
func (d directory) claim(ctx context.Context) (unlock func(), err error) {
	if !exists(d.lockFile()) {
		for _, path := range []string{d.kubeconfig(), d.logs(), d.run()} {
			if exists(path) {
				return nil, fmt.Errorf("%s was not made by a lab, and would be overwritten: choose another directory", path)
			}
		}
	}
	if err := os.MkdirAll(d.state(), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(d.lockFile(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("a lab is already running in %s: stop it with `lab down --dir %[1]s`", d)
		}
		return nil, fmt.Errorf("locking %s: %w", d.lockFile(), err)
	}
	unlock = func() {
		// Closing is not enough while a child between fork and exec shares the descriptor.
		_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
		lock.Close()
	}
	if err := d.reset(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (d directory) reset(ctx context.Context) error {
	if err := d.killRecorded(ctx); err != nil {
		return err
	}
	names, err := d.recordedNames()
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Remove(d.log(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.RemoveAll(d.run()); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(d.records(), 0o700), os.MkdirAll(d.logs(), 0o700))
}

// killRecorded ends those processes of the latest run that are still alive.
func (d directory) killRecorded(ctx context.Context) error {
	names, err := d.recordedNames()
	errs := []error{err}
	for _, name := range names {
		id, err := process.Recorded(d.record(name))
		if err == nil {
			err = id.End(ctx, syscall.SIGKILL)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("stopping %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (d directory) recordedNames() ([]string, error) {
	entries, err := os.ReadDir(d.records())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// writeFile writes a file that only the user can read, and makes its directory.
func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
