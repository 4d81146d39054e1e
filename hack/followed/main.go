// Command followed prints the chart's templates for the kinds of object that follow pods.
package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/proxy/placement/group"
)

func main() {
	var resources []string
	fmt.Println(`{{/* Generated from internal/copies and proxy/placement/group by make generate. Do not edit. */}}`)
	fmt.Println()
	fmt.Println(`{{/* RBAC rules that give some verbs on each kind whose copies hold no data of their own. */}}`)
	fmt.Println(`{{- define "outrigger.disposableRules" -}}`)
	for _, kind := range copies.Disposable {
		resources = append(resources, kind.Resource.Resource)
		fmt.Printf("- {apiGroups: [%q], resources: [%s], verbs: [{{ . }}]}\n", kind.Resource.Group, kind.Resource.Resource)
	}
	fmt.Println(`{{- end }}`)

	fmt.Println()
	fmt.Println(`{{/* RBAC rules to read the objects that say how large a group is. */}}`)
	fmt.Println(`{{- define "outrigger.ownerRules" -}}`)
	owners := map[string]sets.Set[string]{}
	for _, owner := range group.Owners {
		owners[owner.Group] = owners[owner.Group].Union(sets.New(owner.Resource))
	}
	for _, api := range slices.Sorted(maps.Keys(owners)) {
		fmt.Printf("- {apiGroups: [%s], resources: [%s], verbs: [get]}\n", api, strings.Join(sets.List(owners[api]), ", "))
	}
	fmt.Println(`{{- end }}`)

	groups := sets.New[string]()
	for _, kind := range copies.All {
		groups.Insert(strconv.Quote(kind.Resource.Group))
	}
	fmt.Printf("\n{{- define \"outrigger.disposableResources\" }}%s{{ end }}\n", strings.Join(resources, ", "))
	fmt.Printf("{{- define \"outrigger.followedGroups\" }}%s{{ end }}\n", strings.Join(sets.List(groups), ", "))
}
