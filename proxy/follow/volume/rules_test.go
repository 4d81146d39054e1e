package volume

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

type option func(*corev1.PersistentVolumeClaim)

func claimWith(uid types.UID, options ...option) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data", UID: uid}}
	for _, apply := range options {
		apply(claim)
	}
	return claim
}

func annotated(key, value string) option {
	return func(c *corev1.PersistentVolumeClaim) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, key, value) }
}

func chosen(c *corev1.PersistentVolumeClaim)  { annotated(v1alpha1.VolumeNodeAnnotation, "remote")(c) }
func bound(c *corev1.PersistentVolumeClaim)   { c.Spec.VolumeName = "local" }
func deleted(c *corev1.PersistentVolumeClaim) { c.DeletionTimestamp = &metav1.Time{} }

// tied is spelled out, because claims have stored it so.
func tied(c *corev1.PersistentVolumeClaim) {
	chosen(c)
	annotated("outrigger.dev/volume-tie", `{"cluster":"east","copy":"copy","source":"ours"}`)(c)
}

func released(c *corev1.PersistentVolumeClaim) {
	chosen(c)
	c.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "outrigger-proxy"}}
}

func madeBy(source, original string) option {
	return func(c *corev1.PersistentVolumeClaim) {
		copies.SetMetadata(c, &metav1.ObjectMeta{Name: c.Name}, copies.Marks{
			Labels: labels.Set{v1alpha1.SourceIDLabel: source}, Annotations: labels.Set{tie.OriginalUID: original, tie.DeletedWith: original},
		}, nil)
	}
}

func TestBarred(t *testing.T) {
	targets := map[string]*fleet.State{}
	for name, node := range map[string]string{"east": "remote", "rebuilt": "remote", "self": "self"} {
		state := &fleet.State{Summary: &v1alpha1.ClusterSummaryStatus{ClusterID: types.UID(name)}}
		state.Member = fleet.Member{Node: node, Spec: v1alpha1.TargetSpec{Self: name == "self"}}
		targets[name] = state
	}
	cloned := func(c *corev1.PersistentVolumeClaim) {
		c.Spec.DataSourceRef = &corev1.TypedObjectReference{Name: "golden"}
	}
	for name, tc := range map[string]struct {
		claim []option
		want  string
	}{
		"new":                    {nil, "east rebuilt self"},
		"bound in the source":    {[]option{bound}, "self"},
		"and told to follow":     {[]option{bound, annotated(v1alpha1.VolumeAnnotation, "Follow")}, "east rebuilt self"},
		"or given a target":      {[]option{bound, chosen}, "east rebuilt"},
		"tied":                   {[]option{tied}, "east"},
		"whose tie was undone":   {[]option{func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = "outrigger-stand-in-claim" }}, "east rebuilt"},
		"with a garbled tie":     {[]option{chosen, annotated(tie.Annotation, "{")}, ""},
		"with a misspelt policy": {[]option{annotated(v1alpha1.VolumeAnnotation, "shared")}, ""},
		"kept at home":           {[]option{annotated(v1alpha1.FollowAnnotation, "false")}, "self"},
		"filled from a snapshot": {[]option{cloned}, "self"},
		"which each cluster has": {[]option{cloned, annotated(v1alpha1.PerClusterAnnotation, "true")}, "east rebuilt self"},
		"being deleted":          {[]option{tied, deleted}, ""},
	} {
		open := slices.DeleteFunc(slices.Sorted(maps.Keys(targets)), func(target string) bool { return Barred(claimWith("claim", tc.claim...), targets[target]) != "" })
		if got := strings.Join(open, " "); got != tc.want {
			t.Errorf("%s: its pods may use %q, want %q", name, got, tc.want)
		}
	}
}

func TestWhichClaimInATargetIsUsedAndDeleted(t *testing.T) {
	ours := madeBy("ours", "claim")
	fromRelease := func(c *corev1.PersistentVolumeClaim) { delete(c.Annotations, tie.DeletedWith) }
	for _, tc := range []struct {
		name         string
		claim, there *corev1.PersistentVolumeClaim
		refusal      string
		goes         bool
	}{
		{"none yet", claimWith("claim"), nil, "", false},
		{"none yet in the user's choice", claimWith("claim", chosen), nil, "", false},
		{"which is no leave to copy it", claimWith("claim", chosen, annotated(v1alpha1.FollowAnnotation, "false")), nil, "stays in the source", false},
		{"its copy", claimWith("claim", tied), claimWith("copy", ours), "", true},
		{"its copy, made just before a crash", claimWith("claim", chosen, annotated(tie.Annotation, `{"cluster":"east"}`)), claimWith("copy", ours), "", true},
		{"its copy was deleted", claimWith("claim", tied), nil, "is gone", false},
		{"and made again from its manifest", claimWith("claim", tied), claimWith("other", ours), "is gone", false},
		{"its copy is being deleted", claimWith("claim", tied), claimWith("copy", ours, deleted), "is gone", true},
		{"another source has taken it over", claimWith("claim", tied), claimWith("copy", madeBy("heir", "claim")), "taken over", false},
		{"the target has taken it over", claimWith("claim", tied), claimWith("copy"), "", false},
		{"a restored claim has yet to adopt it", claimWith("restored", tied), claimWith("copy", ours), "", false},
		{"the target's own", claimWith("claim"), claimWith("own"), "another claim", false},
		{"the target's own, by choice", claimWith("claim", chosen), claimWith("own"), "", false},
		{"an earlier claim's copy", claimWith("later"), claimWith("copy", ours), "another claim", false},
		{"that, while it is deleted", claimWith("later", chosen), claimWith("copy", ours, deleted), "still being deleted", false},
		{"a released tie", claimWith("claim", released), claimWith("copy", ours, fromRelease), "", false},
		{"that, once migrated", claimWith("claim", tied), claimWith("copy", ours, fromRelease), "", false},
		{"a released tie whose copy was deleted", claimWith("claim", released), nil, "is gone", false},
		{"or replaced", claimWith("claim", released), claimWith("own"), "is gone", false},
	} {
		if got := judge(tc.claim, tc.there, "ours", "remote"); (got == nil) != (tc.refusal == "") || !strings.Contains(fmt.Sprint(got), tc.refusal) {
			t.Errorf("%s: the refusal is %v, want %q", tc.name, got, tc.refusal)
		}
		if tc.there != nil && goesWith(tc.claim, tc.there, "ours") != tc.goes {
			t.Errorf("%s: that it is deleted with the claim should be %t", tc.name, tc.goes)
		}
	}
}
