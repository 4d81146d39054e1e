package realnode

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"outrigger.dev/outrigger/test/lab"
)

// kubeletRelease is the newest that conda-forge has.
const kubeletRelease = "1.34"

// Check returns an error that lists all that this machine lacks to run a real node.
func Check() error {
	lacks := kernelLacks()
	for _, need := range []struct{ program, debian string }{
		{"containerd", "containerd"},
		{"containerd-shim-runc-v2", "containerd"},
		{"ctr", "containerd"},
		{"runc", "runc"},
		{"ip", "iproute2"},
		{"iptables", "iptables"},
		{"mount", "mount"},
		{"nsenter", "util-linux"},
	} {
		if _, err := exec.LookPath(need.program); err != nil {
			lacks = append(lacks, fmt.Sprintf("%s on the PATH: apt-get install %s", need.program, need.debian))
		}
	}
	if cniDir() == "" {
		lacks = append(lacks, "the CNI plugins: apt-get install containernetworking-plugins")
	}
	if staticBusybox() == "" {
		lacks = append(lacks, "a statically linked busybox on the PATH: apt-get install busybox-static")
	}
	if _, err := kubeletPath(); err != nil {
		lacks = append(lacks, "a kubelet: "+err.Error())
	}
	if len(lacks) == 0 {
		return nil
	}
	return fmt.Errorf("a real node needs what this machine lacks:\n  - %s", strings.Join(lacks, "\n  - "))
}

func kubeletPath() (string, error) {
	dir, err := lab.KubernetesRelease(kubeletRelease)
	return filepath.Join(dir, "kubelet"), err
}

// cniDir returns the directory of the CNI plugins, or "".
func cniDir() string {
	for _, dir := range []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"} {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return dir
		}
	}
	return ""
}

// staticBusybox returns the path of a busybox that runs in an image without a C library, or "".
func staticBusybox() string {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return ""
	}
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return ""
	}
	return path
}
