package process

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// childAttributes keeps the terminal's Ctrl-C from a child, and makes it die with its parent.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// startTime returns when a live process started.
func startTime(pid int) (string, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", false
	}
	// The fields of proc_pid_stat(5), counted from the end of the command's name, which may hold spaces.
	const state, threads, starttime = 0, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	// The first thread turns zombie while the others may still hold the process's files and ports.
	if len(fields) <= starttime || (fields[state] == "Z" && fields[threads] == "1") {
		return "", false
	}
	// The time counts from the boot. Some sandboxes hide the boot's ID, and then the time must do.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(boot)) + "/" + fields[starttime], true
}
