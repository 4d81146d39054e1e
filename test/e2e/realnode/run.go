package realnode

import (
	"bytes"
	"fmt"
	"os/exec"
)

func runIP(args ...string) error {
	_, err := output(exec.Command("ip", args...))
	return err
}

// output returns what a command printed, or an error that quotes it.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(out))
	}
	return string(out), nil
}
