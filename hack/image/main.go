// Command image writes Outrigger's container image as an archive, with no container engine. The
// image is the one that the Dockerfile describes.
package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"

	"outrigger.dev/outrigger/hack/image/oci"
)

const caBundle = "etc/ssl/certs/ca-certificates.crt"

// machines are the architectures that Kubernetes is released for.
var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64, "s390x": elf.EM_S390}

type options struct{ binary, arch, tag, caBundle, output string }

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "bin/outrigger", "the program, statically linked for Linux")
	flag.StringVar(&o.arch, "arch", runtime.GOARCH, "its architecture, as GOARCH names it")
	flag.StringVar(&o.tag, "tag", "outrigger:dev", "the image's name and tag")
	flag.StringVar(&o.caBundle, "ca-bundle", "/"+caBundle, "the certificate authorities that the image trusts")
	flag.StringVar(&o.output, "output", "bin/outrigger-image.tar", "the archive to write")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func (o options) run() error {
	image, err := o.image()
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := image.Write(&archive); err != nil {
		return err
	}
	return os.WriteFile(o.output, archive.Bytes(), 0o644)
}

func (o options) image() (oci.Image, error) {
	machine, known := machines[o.arch]
	if !known {
		return oci.Image{}, fmt.Errorf("--arch is %q: want amd64, arm64, ppc64le or s390x", o.arch)
	}
	binary, err := os.ReadFile(o.binary)
	if err != nil {
		return oci.Image{}, fmt.Errorf("--binary: %w", err)
	}
	if err := checkRunnable(binary, machine); err != nil {
		return oci.Image{}, fmt.Errorf("%s %w: build it with CGO_ENABLED=0 GOOS=linux GOARCH=%s", o.binary, err, o.arch)
	}
	authorities, err := os.ReadFile(o.caBundle)
	if err != nil {
		return oci.Image{}, fmt.Errorf("--ca-bundle: %w", err)
	}
	return oci.Image{
		Name:         o.tag,
		Architecture: o.arch,
		User:         "65532:65532",
		Entrypoint:   []string{"/outrigger"},
		Files: map[string]oci.File{
			"outrigger": {Mode: 0o755, Data: binary},
			caBundle:    {Mode: 0o644, Data: authorities},
		},
	}, nil
}

// checkRunnable finds what would otherwise show only as a crashing pod.
func checkRunnable(binary []byte, machine elf.Machine) error {
	file, err := elf.NewFile(bytes.NewReader(binary))
	switch {
	case err != nil:
		return errors.New("is not a program for Linux")
	case file.Machine != machine:
		return errors.New("is for another architecture")
	case slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return errors.New("is dynamically linked")
	}
	return nil
}
