package realnode

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// hiddenDirs are where containerd, the kubelet and the CNI plugins write, some of it whatever their
// configuration says. The node gets empty ones, which also hides the sockets of the host's runtimes.
var hiddenDirs = []string{"/run", "/var/lib", "/var/log"}

// furnish makes the new namespaces look like a machine of their own.
func furnish() error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	hierarchies, err := cgroupHierarchies()
	if err != nil {
		return err
	}
	mounts := []mount{
		{target: "/", flags: unix.MS_REC | unix.MS_PRIVATE},
		{source: "proc", target: "/proc", kind: "proc", flags: plain},
		{source: "sysfs", target: "/sys", kind: "sysfs", flags: plain | unix.MS_RDONLY},
	}
	// A kubelet tunes the kernel, and these settings belong to no namespace.
	for _, dir := range []string{"/proc/sys/vm", "/proc/sys/kernel", "/proc/sys/fs"} {
		mounts = append(mounts,
			mount{source: dir, target: dir, flags: unix.MS_BIND},
			mount{target: dir, flags: plain | unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY})
	}
	for _, dir := range hiddenDirs {
		mounts = append(mounts, mount{source: "tmpfs", target: dir, kind: "tmpfs", options: "mode=755"})
	}
	mounts = append(mounts, cgroupMounts(hierarchies)...)
	// Volumes reach containers by propagation. The host's mounts were cut off above.
	mounts = append(mounts, mount{target: "/", flags: unix.MS_REC | unix.MS_SHARED})

	for _, m := range mounts {
		if err := m.apply(); err != nil {
			return fmt.Errorf("mounting %s in the node's namespace: %w", m.target, err)
		}
	}
	if err := delegateControllers(hierarchies); err != nil {
		return err
	}
	return runIP("link", "set", "lo", "up")
}

type mount struct {
	source, target, kind, options string
	flags                         uintptr
}

func (m mount) apply() error {
	if err := os.MkdirAll(m.target, 0o755); err != nil {
		return err
	}
	return unix.Mount(m.source, m.target, m.kind, m.flags, m.options)
}

// hiddenDirInUse returns the hidden directory that the tests have files in, or "".
func hiddenDirInUse() string {
	workingDir, _ := os.Getwd() // the lab reports it if there is none
	for _, dir := range hiddenDirs {
		if strings.HasPrefix(workingDir+"/", dir+"/") || strings.HasPrefix(os.TempDir()+"/", dir+"/") {
			return dir
		}
	}
	return ""
}
