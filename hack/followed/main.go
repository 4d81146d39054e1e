// Command followed prints the chart's templates for the kinds of object that follow pods.
package main

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/copies"
)

func main() {
	var resources []string
	fmt.Println(`{{/* Generated from internal/copies by make generate. Do not edit. */}}`)
	fmt.Println()
	fmt.Println(`{{/* RBAC rules that give some verbs on each kind whose copies hold no data of their own. */}}`)
	fmt.Println(`{{- define "outrigger.disposableRules" -}}`)
	for _, kind := range copies.Disposable {
		resources = append(resources, kind.Resource.Resource)
		fmt.Printf("- {apiGroups: [%q], resources: [%s], verbs: [{{ . }}]}\n", kind.Resource.Group, kind.Resource.Resource)
	}
	fmt.Println(`{{- end }}`)

	groups := sets.New[string]()
	for _, kind := range copies.All {
		groups.Insert(strconv.Quote(kind.Resource.Group))
	}
	fmt.Printf("\n{{- define \"outrigger.disposableResources\" }}%s{{ end }}\n", strings.Join(resources, ", "))
	fmt.Printf("{{- define \"outrigger.followedGroups\" }}%s{{ end }}\n", strings.Join(sets.List(groups), ", "))
}
