package upgrade

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/test/lab"
)

// promise is a name that users may rely on.
type promise struct {
	// where tells equal names apart, and name is what the changelog must have in a code span.
	where, name string
}

func TestWhatTheReleaseDocumentedStaysOrIsInTheChangelog(t *testing.T) {
	root := must(lab.Root())
	changelog := string(must(os.ReadFile(filepath.Join(root, "CHANGELOG.md"))))
	for kind, promisesOf := range map[string]func(checkout string) sets.Set[promise]{
		"field": fields, "flag": flags, "chart value": chartValues, "metric": metrics, "JSON key": jsonKeys, "label or annotation": keys,
	} {
		before, now := promisesOf(*released), promisesOf(root)
		if len(before) < 5 {
			t.Errorf("only %v were found of the kind %s, so the search is broken", before, kind)
		}
		for _, p := range broken(before, now, changelog) {
			t.Errorf("the %s %s of %s is gone: bring it back, or give its upgrade step in CHANGELOG.md", kind, p.name, p.where)
		}
	}
}

func TestBroken(t *testing.T) {
	kept, announced, dropped := promise{"join", "--name"}, promise{"join", "--server"}, promise{"join", "--side"}
	got := broken(sets.New(kept, announced, dropped), sets.New(kept, promise{"unjoin", "--side"}), "`join --server` is gone. Use `--sidecar`, or --side.")
	if !slices.Equal(got, []promise{dropped}) {
		t.Errorf("got %v, want only %v", got, dropped)
	}
}

func broken(before, now sets.Set[promise], changelog string) []promise {
	named := sets.New[string]()
	for _, span := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(changelog, -1) {
		named.Insert(strings.FieldsFunc(span[1], func(r rune) bool { return strings.ContainsRune(" =:", r) })...)
	}
	return slices.DeleteFunc(before.Difference(now).UnsortedList(), func(p promise) bool { return named.Has(p.name) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// read returns the files that match any of the patterns, but for tests.
func read(checkout string, patterns ...string) (contents [][]byte) {
	for _, pattern := range patterns {
		for _, path := range must(filepath.Glob(filepath.Join(checkout, pattern))) {
			if !strings.HasSuffix(path, "_test.go") {
				contents = append(contents, must(os.ReadFile(path)))
			}
		}
	}
	return contents
}

// schema is the part of a JSON schema that holds names.
type schema struct {
	Properties map[string]schema `json:"properties"`
	Items      *schema           `json:"items"`
}

func (s *schema) collect(into sets.Set[promise], where, prefix string) {
	for name, property := range s.Properties {
		into.Insert(promise{where, prefix + name})
		property.collect(into, where, prefix+name+".")
	}
	if s.Items != nil {
		s.Items.collect(into, where, prefix)
	}
}

func fields(checkout string) sets.Set[promise] {
	found := sets.New[promise]()
	for _, manifest := range read(checkout, "charts/outrigger/files/crds/*.yaml") {
		var crd apiextensionsv1.CustomResourceDefinition
		must(0, yaml.Unmarshal(manifest, &crd))
		for _, version := range crd.Spec.Versions {
			var s schema
			must(0, json.Unmarshal(must(json.Marshal(version.Schema.OpenAPIV3Schema)), &s))
			s.collect(found, crd.Spec.Names.Kind+" "+version.Name, "")
		}
	}
	return found
}

func chartValues(checkout string) sets.Set[promise] {
	var s schema
	must(0, json.Unmarshal(read(checkout, "charts/outrigger/values.schema.json")[0], &s))
	found := sets.New[promise]()
	s.collect(found, "the chart", "")
	return found
}

// flags asks the programs for their commands, and each command for its flags.
func flags(checkout string) sets.Set[promise] {
	found := sets.New[promise]()
	commands, flags := regexp.MustCompile(`(?m)^  ([a-z-]+) {2,}[A-Z]`), regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z-]+)`)
	for _, program := range []string{"outrigger", "kubectl-outrigger"} {
		help := func(args ...string) string {
			return string(must(exec.Command(filepath.Join(checkout, "bin", program), append(args, "--help")...).Output()))
		}
		for _, command := range commands.FindAllStringSubmatch(help(), -1) {
			found.Insert(promise{program, command[1]})
			for _, flag := range flags.FindAllStringSubmatch(help(command[1]), -1) {
				found.Insert(promise{program + " " + command[1], flag[2]}, promise{program + " " + command[1], cmp.Or(flag[1], flag[2])})
			}
		}
	}
	return found
}

// sourceFiles are the product's, to any depth that it has.
var sourceFiles = []string{"pkg/apis/*/*.go", "internal/*/*.go", "proxy/*.go", "proxy/*/*.go", "proxy/*/*/*.go", "target/*/*.go", "plugin/*/*.go"}

// literals returns the strings in the product's code that match a pattern.
func literals(checkout, pattern string) sets.Set[promise] {
	found := sets.New[promise]()
	for _, match := range regexp.MustCompile(`"(`+pattern+`)"`).FindAllSubmatch(bytes.Join(read(checkout, sourceFiles...), nil), -1) {
		found.Insert(promise{"Outrigger", string(match[1])})
	}
	return found
}

func metrics(checkout string) sets.Set[promise] {
	return literals(checkout, `outrigger_[a-z_]+`)
}

// keys include those that are only stored, which every later release must read.
func keys(checkout string) sets.Set[promise] {
	return literals(checkout, `outrigger\.dev/[A-Za-z-]+`)
}

// jsonKeys follows each of the plugin's reports through the types of its fields.
func jsonKeys(checkout string) sets.Set[promise] {
	structs := map[string]*ast.StructType{}
	for _, source := range read(checkout, "plugin/cli/*.go") {
		ast.Inspect(must(parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)), func(node ast.Node) bool {
			if spec, ok := node.(*ast.TypeSpec); ok {
				structs[spec.Name.Name], _ = spec.Type.(*ast.StructType)
			}
			return true
		})
	}
	found := sets.New[promise]()
	var collect func(command, prefix, typeName string)
	collect = func(command, prefix, typeName string) {
		if structs[typeName] == nil {
			return
		}
		for _, field := range structs[typeName].Fields.List {
			if field.Tag != nil {
				key, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
				found.Insert(promise{command, prefix + key})
				collect(command, prefix+key+".", strings.TrimLeft(types.ExprString(field.Type), "[]*"))
			}
		}
	}
	for command, report := range map[string]string{"status": "Fleet", "explain": "Explanation", "explain KIND/NAME": "Account", "chaperons": "Chaperons", "check": "Checks", "migrate": "List"} {
		collect(command, "", report)
	}
	return found
}
