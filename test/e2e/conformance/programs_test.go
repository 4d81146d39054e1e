package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strings"

	"outrigger.dev/outrigger/hack/image/oci"
)

// hostPrograms go into the images. Debian's busybox has no curl, its nc has no UDP, and its sh
// fails some specs.
var hostPrograms = []struct{ name, onHost, debian string }{
	{"bash", "bash", "bash"},
	{"curl", "curl", "curl"},
	{"nc", "nc.openbsd", "netcat-openbsd"},
}

func checkHostPrograms() (lacks error) {
	for _, program := range hostPrograms {
		if _, err := exec.LookPath(program.onHost); err != nil {
			lacks = errors.Join(lacks, fmt.Errorf("the specs' images need %s on the PATH: apt-get install %s", program.onHost, program.debian))
		}
	}
	if _, err := exec.LookPath("iptables"); err != nil {
		lacks = errors.Join(lacks, errors.New("host ports need iptables on the PATH: apt-get install iptables"))
	}
	return lacks
}

// addHostPrograms puts each in bin, and its libraries where the host has them.
func addHostPrograms(image files) error {
	for _, program := range hostPrograms {
		binary, err := exec.LookPath(program.onHost)
		if err != nil {
			return err
		}
		libraries, err := exec.Command("ldd", binary).Output()
		if err != nil {
			return fmt.Errorf("listing the libraries of %s: %w", binary, err)
		}
		from := map[string]string{"bin/" + program.name: binary}
		for word := range strings.FieldsSeq(string(libraries)) {
			if path.IsAbs(word) {
				from[path.Clean(word)[1:]] = word
			}
		}
		for name, original := range from {
			data, err := os.ReadFile(original)
			if err != nil {
				return err
			}
			image[name] = oci.File{Mode: 0o755, Data: data}
		}
	}
	return nil
}
