package operating

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// commandsOf returns the shell commands on a page of the manual.
func commandsOf(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	var script []byte
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script = append(script, block[1]...)
	}
	return string(script)
}

// The quick start makes its own lab, whose programs `make test` has built.
func TestQuickStart(t *testing.T) {
	root, err := lab.Root()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, name := range []string{"bin", "examples"} {
		if err := os.Symlink(filepath.Join(root, name), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	shell := exec.CommandContext(t.Context(), "sh", "-exc", "trap 'bin/lab down --dir .lab' EXIT\n"+commandsOf(t, "quickstart.md"))
	shell.Dir = dir
	out, err := shell.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	if err := fixture.Contains(string(out), "GPU FREE", "job.batch/train condition met", "train exited with 0", "is drained and deleted"); err != nil {
		t.Error(err)
	}
}
