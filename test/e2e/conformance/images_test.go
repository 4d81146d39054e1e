package conformance

import (
	"io/fs"
	"maps"
	"os"
	"testing"

	"k8s.io/client-go/util/cert"
	images "k8s.io/kubernetes/test/utils/image"

	"outrigger.dev/outrigger/hack/image/oci"
	"outrigger.dev/outrigger/test/e2e/realnode"
)

type files = map[string]oci.File

const pauseScript = `#!/bin/busybox sh
trap 'exit 0' INT TERM
while :; do sleep 86400 & wait; done
`

// One spec looks for this user and group in agnhost.
const (
	passwd = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\nuser-defined-in-image:x:1000:1000::/:/bin/sh\n"
	groups = "root:x:0:\nnobody:x:65534:\nuser-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n"
)

// importImages gives the node a stand-in for each image that the specs name, as it can pull none.
func importImages(t *testing.T, node *realnode.Node) {
	shell := shellFiles(t)
	agnhost := agnhostFiles(t, shell)
	serve := []string{"/agnhost", "test-webserver"}
	// One spec wants the words of busybox's /bin/sh. Those that run plain sh get bash, as elsewhere.
	twoShells := files{"bin/sh": link("busybox"), "usr/bin/sh": link("/bin/bash")}
	for id, image := range map[images.ImageID]oci.Image{
		images.BusyBox:     {Base: shell, Cmd: []string{"sh"}, Files: twoShells},
		images.NonRoot:     {Base: shell, Cmd: []string{"sh"}, User: "1234"},
		images.Pause:       {Base: shell, Entrypoint: []string{"/pause"}, User: "65535:65535", Files: files{"pause": {Mode: 0o755, Data: []byte(pauseScript)}}},
		images.Agnhost:     {Base: agnhost, Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}},
		images.AgnhostPrev: {Base: agnhost, Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}},
		images.Nginx:       {Base: agnhost, Cmd: serve},
		images.NginxNew:    {Base: agnhost, Cmd: serve},
		images.Nautilus:    {Base: agnhost, Cmd: serve, Files: files{"data.json": text(`{"image": "nautilus.jpg"}`)}},
		images.Kitten:      {Base: agnhost, Cmd: serve, Files: files{"data.json": text(`{"image": "kitten.jpg"}`)}},
		images.Nonewprivs:  {Cmd: []string{"/agnhost", "nonewprivs"}, Files: files{"agnhost": {Mode: fs.ModeSetuid | 0o755, Data: agnhost["agnhost"].Data}}},
	} {
		image.Name = images.GetE2EImage(id)
		// The runtime would take equal images for one, and report either name.
		own := files{realnode.ImageNameFile[1:]: text(image.Name)}
		maps.Copy(own, image.Files)
		image.Files = own
		must(t, node.ImportImage(t.Context(), image))
	}
}

func shellFiles(t *testing.T) files {
	all, err := realnode.BusyboxFiles(t.Context())
	must(t, err)
	must(t, addHostPrograms(all))
	all["bin/sh"] = link("bash")
	all["etc/passwd"], all["etc/group"] = text(passwd), text(groups)
	all["root"] = oci.File{Mode: fs.ModeDir | 0o700}
	return all
}

func agnhostFiles(t *testing.T, shell files) files {
	binary, err := os.ReadFile(tool("agnhost"))
	must(t, err)
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	must(t, err)
	all := files{
		"agnhost":       {Mode: 0o755, Data: binary},
		"agnhost-2":     link("agnhost"),
		"localhost.crt": text(string(certificate)),
		"localhost.key": text(string(key)),
		"uploads":       {Mode: fs.ModeDir | 0o755},
	}
	maps.Copy(all, shell)
	return all
}

func text(content string) oci.File {
	return oci.File{Mode: 0o644, Data: []byte(content)}
}

func link(target string) oci.File {
	return oci.File{Mode: fs.ModeSymlink | 0o777, Data: []byte(target)}
}
