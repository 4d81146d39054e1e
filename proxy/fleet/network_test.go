package fleet

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/podranges"
)

func TestOverlapAmong(t *testing.T) {
	on := func(namespace, name string, cluster types.UID, cidr string) network {
		return network{&State{Member: Member{Node: name, Namespace: namespace, Name: name, ClusterID: cluster}}, podranges.Parse([]string{cidr})}
	}
	source, east := on("", "", "hub", "10.0.0.0/16"), on("", "east", "e", "10.1.0.0/16")
	for name, c := range map[string]struct {
		subject, other network
		want           string
	}{
		"apart":                        {east, on("", "west", "w", "10.2.0.0/16"), ""},
		"the source's range":           {on("", "west", "w", "10.0.3.0/24"), east, "the source has pods in 10.0.3.0/24 too"},
		"another target's":             {east, on("", "west", "w", "10.1.0.0/16"), "west has pods in 10.1.0.0/16 too"},
		"one cluster joined twice":     {east, on("", "again", "e", "10.1.0.0/16"), ""},
		"the source as a target":       {on("", "self", "hub", "10.0.0.0/16"), east, ""},
		"a tenant's claim":             {east, on("team", "theirs", "t", "0.0.0.0/0"), ""},
		"a tenant beside the platform": {on("team", "theirs", "t", "10.1.0.0/24"), east, "east has pods in 10.1.0.0/24 too"},
	} {
		if got := c.subject.overlapAmong([]network{source, c.subject, c.other}); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
