// Package oci writes a container image as an archive. The archive is an OCI image
// layout with Docker's manifest.json beside it, so that containerd, Docker and Podman all load it.
package oci

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"k8s.io/kubernetes/pkg/util/parsers"
)

const mediaType = "application/vnd.oci.image."

// Image is an image for Linux.
type Image struct {
	// Name is as `docker build --tag` takes it.
	Name string
	// Architecture is as GOARCH names it.
	Architecture string
	User         string
	Entrypoint   []string
	Cmd          []string
	// Base, if set, is a layer under Files. A runtime stores it once for all images that have it.
	Base map[string]File
	// Files has relative paths for keys. Root owns them all, and their parents are implied.
	Files map[string]File
}

// File is a regular file, a directory or a symbolic link, as its mode says. A link's data is its target.
type File struct {
	Mode fs.FileMode
	Data []byte
}

type object = map[string]any

// Write writes the archive. Equal images give equal bytes.
func (image Image) Write(w io.Writer) error {
	repository, tag, pinned, err := parsers.ParseImageName(image.Name)
	if err != nil {
		return err
	}
	if pinned != "" {
		return fmt.Errorf("the name %q has a digest: give it a tag only", image.Name)
	}
	name := repository + ":" + tag

	files := map[string]File{}
	add := func(kind string, data []byte) (descriptor object, file string) {
		sum := sha256.Sum256(data)
		file = fmt.Sprintf("blobs/sha256/%x", sum)
		files[file] = File{Mode: 0o644, Data: data}
		return object{"mediaType": mediaType + kind, "digest": fmt.Sprintf("sha256:%x", sum), "size": len(data)}, file
	}
	var layers []object
	var layerFiles []string
	var digests []any
	for _, content := range image.layers() {
		var layer bytes.Buffer
		if err := writeTar(&layer, content); err != nil {
			return err
		}
		descriptor, file := add("layer.v1.tar", layer.Bytes())
		layers, layerFiles, digests = append(layers, descriptor), append(layerFiles, file), append(digests, descriptor["digest"])
	}
	configDescriptor, configFile := add("config.v1+json", encode(image.config(digests)))
	manifest, _ := add("manifest.v1+json", encode(object{
		"schemaVersion": 2,
		"mediaType":     mediaType + "manifest.v1+json",
		"config":        configDescriptor,
		"layers":        layers,
	}))
	manifest["platform"] = object{"os": "linux", "architecture": image.Architecture}
	manifest["annotations"] = object{"io.containerd.image.name": name, "org.opencontainers.image.ref.name": tag}

	for file, content := range (object{
		"oci-layout":    object{"imageLayoutVersion": "1.0.0"},
		"index.json":    object{"schemaVersion": 2, "mediaType": mediaType + "index.v1+json", "manifests": []object{manifest}},
		"manifest.json": []object{{"Config": configFile, "RepoTags": []string{name}, "Layers": layerFiles}},
	}) {
		files[file] = File{Mode: 0o644, Data: encode(content)}
	}
	return writeTar(w, files)
}

func (image Image) layers() []map[string]File {
	if image.Base == nil {
		return []map[string]File{image.Files}
	}
	return []map[string]File{image.Base, image.Files}
}

func (image Image) config(layerDigests []any) object {
	return object{
		"os":           "linux",
		"architecture": image.Architecture,
		"rootfs":       object{"type": "layers", "diff_ids": layerDigests},
		"config": object{
			"User":       image.User,
			"Entrypoint": image.Entrypoint,
			"Cmd":        image.Cmd,
			// Docker gives these two to an image that is built from scratch.
			"Env":        []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			"WorkingDir": "/",
		},
	}
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // strings and numbers always encode
	}
	return data
}

func writeTar(w io.Writer, files map[string]File) error {
	all := map[string]File{}
	for name := range files {
		if !fs.ValidPath(name) {
			return fmt.Errorf("%q is not a clean relative path", name)
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			all[dir] = File{Mode: fs.ModeDir | 0o755}
		}
	}
	maps.Copy(all, files)

	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		header, data := all[name].entry(name)
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(data); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (f File) entry(name string) (header *tar.Header, data []byte) {
	header = &tar.Header{Name: name, Mode: int64(f.Mode.Perm()), ModTime: time.Unix(0, 0)}
	if f.Mode&fs.ModeSetuid != 0 {
		header.Mode |= 0o4000
	}
	switch f.Mode.Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
	case fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(f.Data)
	default:
		header.Typeflag, header.Size, data = tar.TypeReg, int64(len(f.Data)), f.Data
	}
	return header, data
}
