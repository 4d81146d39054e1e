package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inputs has a program for arm64 that is only a header.
func inputs(t *testing.T) options {
	dir := t.TempDir()
	o := options{
		binary: filepath.Join(dir, "program"), caBundle: filepath.Join(dir, "bundle"), output: filepath.Join(dir, "image.tar"),
		arch: "arm64", tag: "outrigger:1.2",
	}
	header := elf.Header64{Machine: uint16(elf.EM_AARCH64), Version: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	program, err := binary.Append(nil, binary.LittleEndian, header)
	must(t, errors.Join(err, os.WriteFile(o.binary, program, 0o600), os.WriteFile(o.caBundle, []byte("authorities"), 0o600)))
	return o
}

func build(t *testing.T, o options) []byte {
	t.Helper()
	must(t, o.run())
	archive, err := os.ReadFile(o.output)
	must(t, err)
	return archive
}

// untar returns the regular files.
func untar(t *testing.T, archive []byte) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(reader)
			must(t, err)
		}
	}
}

// This reads the archive as Docker does. test/e2e/install has containerd read the OCI index.
func TestImageIsTheDockerfiles(t *testing.T) {
	archive := untar(t, build(t, inputs(t)))
	var manifests []struct {
		Config           string
		RepoTags, Layers []string
	}
	must(t, json.Unmarshal(archive["manifest.json"], &manifests))
	var image struct {
		Architecture string
		Config       struct {
			User       string
			Entrypoint json.RawMessage
		}
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	must(t, json.Unmarshal(archive[manifests[0].Config], &image))
	layer := archive[manifests[0].Layers[0]]

	if tags := manifests[0].RepoTags; !slices.Equal(tags, []string{"docker.io/library/outrigger:1.2"}) || image.Architecture != "arm64" {
		t.Errorf("it is %v for %s", tags, image.Architecture)
	}
	if want := fmt.Sprintf("sha256:%x", sha256.Sum256(layer)); !slices.Equal(image.RootFS.DiffIDs, []string{want}) {
		t.Errorf("its layers are %v, want %s", image.RootFS.DiffIDs, want)
	}

	dockerfile, err := os.ReadFile("../../Dockerfile")
	must(t, err)
	_, stage, _ := strings.Cut(string(dockerfile), "FROM scratch\n")
	var want []string
	for line := range strings.Lines(stage) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			if words[0] == "COPY" { // each file keeps its path
				words = []string{"COPY", words[2]}
			}
			want = append(want, strings.Join(words, " "))
		}
	}
	got := []string{"USER " + image.Config.User, "ENTRYPOINT " + string(image.Config.Entrypoint)}
	for name := range untar(t, layer) {
		got = append(got, "COPY /"+name)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the image has %q, but the Dockerfile has %q", got, want)
	}
}

func TestEqualInputsGiveEqualArchives(t *testing.T) {
	if !bytes.Equal(build(t, inputs(t)), build(t, inputs(t))) {
		t.Error("they differ")
	}
}

func TestRefusals(t *testing.T) {
	for want, change := range map[string]func(*options){
		"is for another architecture": func(o *options) { o.arch = "amd64" },
		"want amd64, arm64":           func(o *options) { o.arch = "x86" },
		"is not a program for Linux":  func(o *options) { o.binary = o.caBundle },
		"--ca-bundle":                 func(o *options) { o.caBundle += ".missing" },
		"must be lowercase":           func(o *options) { o.tag = "Outrigger:1" },
		"has a digest":                func(o *options) { o.tag = "outrigger@sha256:" + strings.Repeat("0", 64) },
	} {
		o := inputs(t)
		change(&o)
		if err := o.run(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if _, err := os.Stat(o.output); err == nil {
			t.Errorf("%s: it wrote an archive", want)
		}
	}
}
