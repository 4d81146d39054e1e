package realnode

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"outrigger.dev/outrigger/hack/image/oci"
)

const (
	// BusyboxImage has busybox's programs in /bin, and a /tmp. Every node has it.
	BusyboxImage = "lab.outrigger.dev/busybox:1"
	pauseImage   = "lab.outrigger.dev/pause:1"
	// ImageNameFile holds the name of each such image, so that a container can tell which it runs.
	ImageNameFile = "/image-name"
)

// Import gives the node the images in an archive. It can pull none, having no way out.
func (n *Node) Import(ctx context.Context, archive io.Reader) error {
	cmd := ctr(ctx, "images", "import", "--snapshotter=native", "-")
	cmd.Stdin = archive
	_, err := output(cmd)
	return err
}

// ImportBusybox gives the node BusyboxImage under another name, for a pod whose image changes.
func (n *Node) ImportBusybox(ctx context.Context, name string) error {
	return n.importBusybox(ctx, name, nil)
}

func (n *Node) importBusybox(ctx context.Context, name string, entrypoint []string) error {
	path := staticBusybox()
	binary, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	programs, err := output(exec.CommandContext(ctx, path, "--list"))
	if err != nil {
		return err
	}
	files := map[string]oci.File{"tmp": {Mode: fs.ModeDir | 0o777}, ImageNameFile[1:]: {Mode: 0o644, Data: []byte(name)}}
	for program := range strings.FieldsSeq(programs) {
		files["bin/"+program] = oci.File{Mode: fs.ModeSymlink | 0o777, Data: []byte("busybox")}
	}
	files["bin/busybox"] = oci.File{Mode: 0o755, Data: binary}

	var archive bytes.Buffer
	image := oci.Image{Name: name, Architecture: runtime.GOARCH, Entrypoint: entrypoint, Files: files}
	if err := image.Write(&archive); err != nil {
		return err
	}
	return n.Import(ctx, &archive)
}

func ctr(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "ctr", append([]string{"--address=" + containerdSocket, "--namespace=k8s.io"}, args...)...)
}
