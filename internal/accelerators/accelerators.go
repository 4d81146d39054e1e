// Package accelerators holds the names of GPU models, and the labels by which each vendor and cloud tells their nodes.
package accelerators

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/document"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// maxWanted bounds the models of one pod, each of which is weighed in every target.
const maxWanted = 16

//go:embed known.yaml
var known []byte

// Model is one row of the table.
type Model struct {
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	// Nodes are the sets of labels of which any one tells its nodes. A * in a value matches any text.
	Nodes []labels.Set `json:"nodes"`
}

func (m *Model) isCalled(name string) bool {
	return slices.ContainsFunc(append([]string{m.Name}, m.Aliases...), func(own string) bool { return strings.EqualFold(own, name) })
}

// Table is in the order in which nodes are matched. Several rows may have one name.
type Table []Model

// Load returns the known models, after those of a file unless the path is "".
func Load(path string) (Table, error) {
	table, more, err := document.Tables[Table]("accelerators", known, path)
	if err != nil {
		return nil, err
	}
	for i := range more {
		row := &more[i]
		if len(Wanted(row.Name)) != 1 || len(row.Nodes) == 0 || slices.ContainsFunc(row.Nodes, func(node labels.Set) bool { return len(node) == 0 }) {
			return nil, fmt.Errorf("accelerators %s: item %d needs a name with no comma, and under nodes the labels that tell them", path, i+1)
		}
		if name, isKnown := slices.Concat(table, more[:i]).Named(row.Name); isKnown {
			row.Name = name
		}
	}
	return append(more, table...), nil
}

// Named returns the table's name for a model, or the name as it was written if it has none.
func (t Table) Named(name string) (string, bool) {
	if i := slices.IndexFunc(t, func(m Model) bool { return m.isCalled(name) }); i >= 0 {
		return t[i].Name, true
	}
	return name, false
}

// Wanted returns the names in a pod's annotation, as they were written.
func Wanted(annotation string) (names []string) {
	for name := range strings.SplitSeq(annotation, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Resolve returns the table's names for those in a pod's annotation. It calls inFleet only to report one that is unknown.
func (t Table) Resolve(annotation string, inFleet func() []string) (models []string, _ error) {
	wanted := Wanted(annotation)
	if len(wanted) > maxWanted {
		return nil, fmt.Errorf("annotation %s names %d models, and the limit is %d", v1alpha1.AcceleratorsAnnotation, len(wanted), maxWanted)
	}
	for _, name := range wanted {
		model, isKnown := t.Named(name)
		if !isKnown {
			return nil, fmt.Errorf("annotation %s names the unknown model %q, and the fleet has %s", v1alpha1.AcceleratorsAnnotation, text.Truncate(name, 80), List(inFleet()))
		}
		if !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return models, nil
}

// List names some models once each, for a message.
func List(models []string) string {
	if len(models) == 0 {
		return "no known model"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(models))), ", ")
}

// In returns the models of some pools, given their labels. A pool that an earlier one's selector covers adds none.
func (t Table) In(pools []labels.Set) (found []v1alpha1.Accelerator) {
	for _, pool := range pools {
		if slices.ContainsFunc(found, func(a v1alpha1.Accelerator) bool { return labels.ValidatedSetSelector(a.NodeSelector).Matches(pool) }) {
			continue
		}
		if accelerator, recognized := t.recognize(pool); recognized {
			found = append(found, accelerator)
		}
	}
	return found
}

func (t Table) recognize(pool labels.Set) (v1alpha1.Accelerator, bool) {
	for _, model := range t {
		for _, patterns := range model.Nodes {
			if selector := selectorFor(pool, patterns); selector != nil {
				return v1alpha1.Accelerator{Model: model.Name, NodeSelector: selector}, true
			}
		}
	}
	return v1alpha1.Accelerator{}, false
}

// selectorFor returns a pool's own values for some patterns, or nil unless it matches them all.
func selectorFor(pool, patterns labels.Set) (selector labels.Set) {
	for key, pattern := range patterns {
		value, has := pool[key]
		if !has || !text.MatchesAny([]string{strings.ToLower(pattern)}, strings.ToLower(value)) {
			return nil
		}
		selector = labels.Merge(selector, labels.Set{key: value})
	}
	if _, err := labels.ValidatedSelectorFromSet(selector); err != nil {
		return nil // A declared pool's labels are anyone's text.
	}
	return selector
}
