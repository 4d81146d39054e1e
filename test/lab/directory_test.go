package lab

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"outrigger.dev/outrigger/test/lab/internal/process"
)

func TestClaimRefusesToOverwriteAKubeconfig(t *testing.T) {
	dir := directory(t.TempDir())
	must(t, writeFile(dir.kubeconfig(), []byte("the user's")))
	if _, err := dir.claim(t.Context()); err == nil || !strings.Contains(err.Error(), "not made by a lab") {
		t.Errorf("got %v; want a refusal", err)
	}
}

func TestClaimClearsOnlyWhatALabMade(t *testing.T) {
	dir := directory(t.TempDir())
	unlock, err := dir.claim(t.Context())
	must(t, err)
	survives := map[string]bool{
		dir.record("source/kwok"):           false,
		dir.log("source/kwok"):              false,
		dir.run("etcd", "db"):               false,
		filepath.Join(string(dir), "notes"): true,
		dir.log("mine"):                     true,
	}
	for path := range survives {
		must(t, writeFile(path, nil))
	}
	unlock()

	unlock, err = dir.claim(t.Context())
	must(t, err)
	defer unlock()
	for path, want := range survives {
		if got := exists(path); got != want {
			t.Errorf("%s exists: %t; want %t", path, got, want)
		}
	}
}

func TestDownEndsAFrozenProcessAndSparesAReusedPID(t *testing.T) {
	dir := directory(t.TempDir())
	unlock, err := dir.claim(t.Context())
	must(t, err)
	unlock()
	start := func(name, record string) process.Identity {
		p := &process.Process{Spec: process.Spec{Name: name, Path: "sleep", Args: []string{"600"}, Log: os.DevNull, Record: record}}
		must(t, p.Start())
		t.Cleanup(p.Kill)
		must(t, p.Freeze())
		id, err := process.Recorded(record)
		must(t, err)
		return id
	}
	ours, stranger := start("ours", dir.record("ours")), start("stranger", filepath.Join(t.TempDir(), "record"))
	stale, err := json.Marshal(process.Identity{PID: stranger.PID, Started: "long ago"})
	must(t, err)
	must(t, writeFile(dir.record("stale"), stale))

	must(t, Down(t.Context(), string(dir)))
	if ours.Alive() {
		t.Error("the lab's process is still alive")
	}
	if !stranger.Alive() {
		t.Error("a process that only has a recorded PID was ended")
	}
}
