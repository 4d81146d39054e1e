package containers

import (
	"bufio"
	"fmt"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
)

func TestExecHasATerminalThatResizes(t *testing.T) {
	f := parallel(t)
	pod := f.Submit("shell", realnode.Shell("sleep infinity"))
	f.AwaitRunningIn(pod, target)

	overEachTransport(t, f, "exec", func(_ *fixture.Fixture, k kubectl) {
		// A size travels apart from the input, so the container keeps reporting its own.
		shell, resize := k.startInTerminal(24, 80, "exec", "--stdin", "--tty", pod.Name, "--",
			"sh", "-c", `while :; do stty size; read -r -t 0.2 line && echo "heard $line"; done`)
		shell.await(`^24 80\s*$`)
		resize(50, 132)
		shell.await(`^50 132\s*$`)
		shell.send("typing")
		shell.await(`heard typing`)
	})
}

// startInTerminal is start with a pseudo-terminal, without which kubectl ignores --tty.
func (k kubectl) startInTerminal(rows, columns uint16, args ...string) (_ session, resize func(rows, columns uint16)) {
	k.f.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	k.f.Must(err)
	k.f.Cleanup(func() { master.Close() })
	fd := int(master.Fd())
	k.f.Must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	k.f.Must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	k.f.Must(err)
	defer terminal.Close()

	resize = func(rows, columns uint16) {
		k.f.Must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
	}
	resize(rows, columns)
	cmd := k.command(args...)
	// Only a controlling terminal signals that its size has changed.
	cmd.Stdin, cmd.Stdout, cmd.SysProcAttr = terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	k.f.Must(cmd.Start())
	k.f.Cleanup(func() { _ = cmd.Wait() }) // it has been killed by then
	return session{f: k.f, stdin: master, lines: bufio.NewScanner(master)}, resize
}
