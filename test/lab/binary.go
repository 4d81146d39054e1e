package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const modulePath = "outrigger.dev/outrigger"

// Binary returns the path of a program that `make build` leaves in bin/. It looks beside the
// running executable, then under the module's root.
func Binary(name string) (string, error) {
	dirs := []string{executableDir()}
	if root, err := Root(); err == nil {
		dirs = append(dirs, filepath.Join(root, "bin"))
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
	}
	return "", fmt.Errorf("bin/%s is missing: run make build", name)
}

// KubernetesRelease returns the directory with the programs of an older release, such as "1.30".
func KubernetesRelease(release string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join("bin", "kubernetes-"+release)
	dir := filepath.Join(root, prefix, "bin")
	if !exists(dir) {
		return "", fmt.Errorf("%s is missing: run make %[1]s", prefix)
	}
	return dir, nil
}

// Root returns the checkout that holds the running executable, or else the working directory.
// The chart and the examples are read from there.
func Root() (string, error) {
	workingDir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for _, dir := range []string{executableDir(), workingDir} {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			goMod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
			if err == nil && bytes.Contains(goMod, []byte("module "+modulePath+"\n")) {
				return dir, nil
			}
		}
	}
	return "", errors.New("cannot find Outrigger's source tree: run the lab from a checkout")
}

func executableDir() string {
	path, err := os.Executable()
	if err != nil {
		return string(filepath.Separator)
	}
	return filepath.Dir(path)
}
