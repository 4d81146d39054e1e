// Command apiref prints the API reference, from the CRDs that it is given.
package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func main() {
	fmt.Print("# API\n\n<!-- Written by `make generate`. -->\n\nEvery kind is in `outrigger.dev/v1alpha1`. `kubectl explain` has the same text.\n")
	for _, path := range os.Args[1:] {
		var crd apiextensionsv1.CustomResourceDefinition
		content, err := os.ReadFile(path)
		if err == nil {
			err = yaml.Unmarshal(content, &crd)
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "apiref: %s: %v\n", path, err)
			os.Exit(1)
		}
		schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		fmt.Printf("\n## %s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n", crd.Spec.Names.Kind, oneLine(schema.Description))
		printFields("", schema)
	}
}

// ofKubernetes are the fields whose insides Kubernetes documents.
var ofKubernetes = []string{"conditions", "matchExpressions", "podStatus", "taints", "tolerations", "imagePullSecrets"}

func printFields(prefix string, object *apiextensionsv1.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		if prefix == "" && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name) {
			continue
		}
		field := object.Properties[name]
		inner, path, kind := &field, prefix+name, field.Type
		if field.Items != nil {
			inner, path, kind = field.Items.Schema, path+"[]", "list"
		}
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		if field.Default != nil {
			kind += fmt.Sprintf(", default `%s`", field.Default.Raw)
		}
		if prefix != "" || len(inner.Properties) == 0 {
			fmt.Printf("| `%s` | %s | %s |\n", path, kind, oneLine(field.Description))
		}
		if !slices.Contains(ofKubernetes, name) {
			printFields(path+".", inner)
		}
	}
}

func oneLine(text string) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(text), " "), "|", `\|`)
}
