package realnode

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// The program runs three times, each the child of the one before: on the host, as the
// namespaces' init, and at last to do its work.
const (
	stageVariable = "OUTRIGGER_REALNODE_STAGE"
	stageInit     = "init"
	stageWork     = "work"
	// cgroupVariable tells init the name of the cgroups that were made for it.
	cgroupVariable = "OUTRIGGER_REALNODE_CGROUP"
)

func isolate() error {
	var status int
	var err error
	// The parents' IDs keep a stray variable from turning the host into the node.
	switch stage := os.Getenv(stageVariable); {
	case stage == stageWork && os.Getppid() == 1:
		return furnish()
	case stage == stageInit && os.Getpid() == 1:
		status, err = runAsInit()
	default:
		status, err = runOnHost()
	}
	if err == nil {
		os.Exit(status)
	}
	return err
}

func runOnHost() (status int, err error) {
	if err := Check(); err != nil {
		return 0, err
	}
	// Caught from here on, so that the cgroups are removed.
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)

	name, removeCgroups, err := makeCgroups()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, removeCgroups()) }()

	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	child := again(stageInit, namespaces())
	child.Env = append(child.Env, cgroupVariable+"="+name)
	if err := child.Start(); err != nil {
		return 0, fmt.Errorf("entering the namespaces: %w", err)
	}
	go func() {
		<-interrupted
		_ = child.Process.Kill() // and with init goes every process in its namespace
	}()
	if err := child.Wait(); child.ProcessState == nil || !child.ProcessState.Exited() {
		return 0, fmt.Errorf("the namespaces' init: %w", err)
	}
	return child.ProcessState.ExitCode(), nil
}

// runAsInit reaps containerd's shims, which leave their parent, until the work is done.
func runAsInit() (status int, err error) {
	if err := joinCgroups(os.Getenv(cgroupVariable)); err != nil {
		return 0, err
	}
	// Only now, because a cgroup namespace is rooted where its first process is.
	child := again(stageWork, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWCGROUP})
	if err := child.Start(); err != nil {
		return 0, fmt.Errorf("entering the cgroup namespace: %w", err)
	}
	for {
		var exit unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &exit, 0, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return 0, fmt.Errorf("waiting for %s: %w", os.Args[0], err)
		case pid == child.Process.Pid && exit.Exited():
			return exit.ExitStatus(), nil
		case pid == child.Process.Pid:
			return 0, fmt.Errorf("%s ended with the signal %q", os.Args[0], exit.Signal())
		}
	}
}

func again(stage string, attributes *syscall.SysProcAttr) *exec.Cmd {
	return &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        os.Args,
		Env:         append(os.Environ(), stageVariable+"="+stage),
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		SysProcAttr: attributes,
	}
}

func namespaces() *syscall.SysProcAttr {
	// Users keep their IDs, so that files keep their owners. Root loses its power over the host's kernel.
	ids := []syscall.SysProcIDMap{{Size: 1 << 16}}
	return &syscall.SysProcAttr{
		Cloneflags:                 unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		UidMappings:                ids,
		GidMappings:                ids,
		GidMappingsEnableSetgroups: true,
		Pdeathsig:                  syscall.SIGKILL,
	}
}

func kernelLacks() (lacks []string) {
	if os.Geteuid() != 0 {
		return []string{"root, to give containers users and cgroups of their own: use sudo"}
	}
	if err := tryInNamespaces("mount", "-t", "proc", "proc", "/proc"); err != nil {
		lacks = append(lacks, fmt.Sprintf("user namespaces that may mount /proc (%v): raise the sysctl user.max_user_namespaces, or leave an unprivileged container", err))
	} else if err := tryInNamespaces("ip", "link", "add", "type", "veth"); err != nil {
		lacks = append(lacks, fmt.Sprintf("veth devices (%v): modprobe veth", err))
	} else if err := tryInNamespaces("ip", "link", "add", "type", "bridge"); err != nil {
		lacks = append(lacks, fmt.Sprintf("bridge devices (%v): modprobe bridge", err))
	}
	if _, remove, err := makeCgroups(); err != nil {
		lacks = append(lacks, fmt.Sprintf("cgroups of its own (%v): mount %s writable, or leave an unprivileged container", err, cgroupRoot))
	} else if err := remove(); err != nil {
		lacks = append(lacks, err.Error())
	}
	if dir := hiddenDirInUse(); dir != "" {
		lacks = append(lacks, fmt.Sprintf("a checkout and a TMPDIR outside %s, which the node hides: move them", dir))
	}
	return lacks
}

// tryInNamespaces passes if the program is missing, which says nothing of the kernel.
func tryInNamespaces(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		return nil
	}
	cmd.SysProcAttr = namespaces()
	_, err := output(cmd)
	return err
}
