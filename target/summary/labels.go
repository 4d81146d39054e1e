package summary

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// perNodeKeys tell single nodes apart by something other than their name.
var perNodeKeys = sets.New(
	corev1.LabelHostname,
	"alpha.eksctl.io/instance-id",
	"doks.digitalocean.com/node-id",
	"k3s.io/external-ip",
	"k3s.io/internal-ip",
	"nvidia.com/gfd.timestamp",
)

// keyUse is how the nodes use one label key.
type keyUse struct {
	values sets.Set[string]
	// nodes have the key, and named of them give it their own name as value.
	nodes, named int
}

// census is how the nodes use every label key.
type census struct {
	nodes int
	keys  map[string]*keyUse
}

func censusOf(machines []*machine) census {
	c := census{nodes: len(machines), keys: map[string]*keyUse{corev1.LabelHostname: {values: sets.New[string]()}}}
	for _, m := range machines {
		hostname := m.Labels[corev1.LabelHostname]
		for key, value := range m.Labels {
			use := c.keys[key]
			if use == nil {
				use = &keyUse{values: sets.New[string]()}
				c.keys[key] = use
			}
			use.values.Insert(value)
			use.nodes++
			if value != "" && (value == m.Name || value == hostname) {
				use.named++
			}
		}
	}
	return c
}

func (c census) isPerNode(key string) bool {
	return perNodeKeys.Has(key) || c.keys[key].named == c.keys[key].nodes
}

// variety is the number of groups into which a key splits the nodes.
func (c census) variety(key string) int {
	use := c.keys[key]
	if use.nodes < c.nodes {
		return len(use.values) + 1
	}
	return len(use.values)
}

// omissionOrder returns the keys that pools always leave out, and the others in
// the order in which to give them up: the most varied first, then the rarest.
func (c census) omissionOrder() (always, others []string) {
	for key := range c.keys {
		if c.isPerNode(key) {
			always = append(always, key)
		} else {
			others = append(others, key)
		}
	}
	slices.SortFunc(others, func(a, b string) int {
		return cmp.Or(cmp.Compare(c.variety(b), c.variety(a)), cmp.Compare(c.keys[a].nodes, c.keys[b].nodes), cmp.Compare(a, b))
	})
	return always, others
}

// commonLabels are those with one value across the nodes that have them.
func (c census) commonLabels() map[string]string {
	labels := map[string]string{}
	for key, use := range c.keys {
		if len(use.values) == 1 && !c.isPerNode(key) {
			labels[key] = use.values.UnsortedList()[0]
		}
	}
	kept := map[string]string{}
	for _, key := range c.mostUsed(slices.Collect(maps.Keys(labels)), labels) {
		kept[key] = labels[key]
	}
	return kept
}

// listed returns the omitted keys that the summary names.
func (c census) listed(omitted sets.Set[string]) []string {
	keys := c.mostUsed(omitted.Clone().Delete(corev1.LabelHostname).UnsortedList(), nil)
	return slices.Sorted(slices.Values(append(keys, corev1.LabelHostname)))
}

// mostUsed returns as many keys as fit in maxListBytes with their values, if any.
func (c census) mostUsed(keys []string, values map[string]string) []string {
	slices.SortFunc(keys, func(a, b string) int {
		return cmp.Or(cmp.Compare(c.keys[b].nodes, c.keys[a].nodes), cmp.Compare(a, b))
	})
	size := 0
	for i, key := range keys {
		if size += len(key) + len(values[key]) + len(`"":"",`); size > maxListBytes {
			return keys[:i]
		}
	}
	return keys
}

func without(labels map[string]string, omitted sets.Set[string]) map[string]string {
	kept := maps.Clone(labels)
	maps.DeleteFunc(kept, func(key, _ string) bool { return omitted.Has(key) })
	return kept
}
