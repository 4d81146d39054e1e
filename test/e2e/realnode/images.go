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
	cmd := n.ctr(ctx, "images", "import", "--snapshotter="+n.options.snapshotter(), "-")
	cmd.Stdin = archive
	_, err := output(cmd)
	return err
}

// ImportBusybox gives the node BusyboxImage under another name, for a pod whose image changes.
func (n *Node) ImportBusybox(ctx context.Context, name string) error {
	return n.importBusybox(ctx, name, nil)
}

// ImportImage gives the node an image for this machine's architecture.
func (n *Node) ImportImage(ctx context.Context, image oci.Image) error {
	image.Architecture = runtime.GOARCH
	var archive bytes.Buffer
	if err := image.Write(&archive); err != nil {
		return err
	}
	return n.Import(ctx, &archive)
}

func (n *Node) importBusybox(ctx context.Context, name string, entrypoint []string) error {
	files, err := BusyboxFiles(ctx)
	if err != nil {
		return err
	}
	files[ImageNameFile[1:]] = oci.File{Mode: 0o644, Data: []byte(name)}
	return n.ImportImage(ctx, oci.Image{Name: name, Entrypoint: entrypoint, Files: files})
}

// BusyboxFiles returns busybox's programs in bin, and a tmp.
func BusyboxFiles(ctx context.Context) (map[string]oci.File, error) {
	path := staticBusybox()
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	programs, err := output(exec.CommandContext(ctx, path, "--list"))
	if err != nil {
		return nil, err
	}
	files := map[string]oci.File{"tmp": {Mode: fs.ModeDir | 0o777}}
	for program := range strings.FieldsSeq(programs) {
		files["bin/"+program] = oci.File{Mode: fs.ModeSymlink | 0o777, Data: []byte("busybox")}
	}
	files["bin/busybox"] = oci.File{Mode: 0o755, Data: binary}
	return files, nil
}

func (n *Node) ctr(ctx context.Context, args ...string) *exec.Cmd {
	return n.command(ctx, "ctr", append([]string{"--address=" + containerdSocket, "--namespace=k8s.io"}, args...)...)
}
