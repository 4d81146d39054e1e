package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"outrigger.dev/outrigger/internal/document"
)

// Namespace is where the lab installs Outrigger.
const Namespace = "outrigger-system"

// Values are chart values, nested as in a values file:
//
//	lab.Values{"source": lab.Values{"replicas": 1}}
type Values = map[string]any

// ReadValues reads a values file.
func ReadValues(path string) (values Values, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = document.One(data)
	}
	if err == nil && data != nil {
		err = json.Unmarshal(data, &values)
	}
	if err != nil {
		return nil, fmt.Errorf("chart values in %s: %w", path, err)
	}
	return values, nil
}

// render runs `helm template`. Each layer of values overrides those before it.
func (c *Cluster) render(ctx context.Context, layers ...Values) ([]*unstructured.Unstructured, error) {
	helm, err := Binary("helm")
	if err != nil {
		return nil, err
	}
	root, err := Root()
	if err != nil {
		return nil, err
	}
	args := []string{
		"template", "outrigger", cmp.Or(c.release.chart, filepath.Join(root, "charts", "outrigger")),
		"--namespace=" + Namespace, "--kube-version=" + c.version, "--include-crds", "--no-hooks",
	}
	for i, values := range layers {
		data, err := json.Marshal(values)
		if err != nil {
			return nil, fmt.Errorf("encoding chart values: %w", err)
		}
		path := c.file(fmt.Sprintf("values-%d.json", i))
		if err := writeFile(path, data); err != nil {
			return nil, err
		}
		args = append(args, "--values="+path)
	}

	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, helm, args...)
	cmd.Env = []string{"HOME=" + c.file()} // so that it reads no configuration of the user's
	cmd.Stderr = &stderr
	manifests, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm template: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	if err := writeFile(c.file("manifests.yaml"), manifests); err != nil {
		return nil, err
	}
	return DecodeManifests(manifests)
}

// DecodeManifests parses a stream of YAML documents, and skips the empty ones.
func DecodeManifests(manifests []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests))
	for {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("parsing manifests: %w", err)
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}
