package chaos

import (
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// preparePairs makes the claim and the PodGroup of each batch, which are named after its pool.
func preparePairs(f *fixture.Fixture, pools []lab.Pool) {
	for _, target := range f.Targets {
		f.AddClass(target, f.Namespace, func(class *storagev1.StorageClass) {
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		})
		// A candidate that is withdrawn while it is being bound uses up a volume.
		for range len(pools) + 5 {
			f.AddVolume(target, f.Namespace)
		}
	}
	for _, pool := range pools {
		group := podgroup.Ref{API: podgroup.Plugins, Namespace: f.Namespace, Name: pool.Shape.Pool}.New()
		group.Object["spec"] = map[string]any{"minMember": int64(2)}
		f.Create(f.Source, f.Claim(pool.Shape.Pool, f.Namespace), group.Unstructured)
	}
}

// checkPairs wants partners to have run in one target, and a claim that was used to have its copy there.
func checkPairs(f *fixture.Fixture, pods []plannedPod, recorder *history.Recorder) {
	ranIn := func(pod string) string {
		events := recorder.Of(pod)
		if i := slices.IndexFunc(events, func(e history.Event) bool { return e.Kind == history.Copy && e.Node != "" }); i >= 0 {
			return events[i].Cluster
		}
		return ""
	}
	for _, p := range pods {
		own, other := ranIn(p.Name), ranIn(p.partner)
		if own != "" && other != "" && own != other {
			f.Errorf("%s ran in %s, and its partner in %s: %s", p.Name, own, other, describe(slices.Concat(recorder.Of(p.Name), recorder.Of(p.partner))))
		}
		if own == "" || p.partner == "" || p.batch == nil {
			continue
		}
		target := f.Targets[slices.IndexFunc(f.Targets, func(c *lab.Cluster) bool { return c.Name == own })]
		copied, claim := f.Claim(p.batch.shape.Pool, ""), f.Claim(p.batch.shape.Pool, "")
		f.Await(f.Source, claim, "is tied for good to the copy that "+p.Name+" used", func() error {
			if err := f.Reload(target, copied); err != nil {
				return err
			}
			return fixture.Want(tie.Leads(claim, fixture.NodeOf(target), copied) && tie.ProvisionalOf(claim) == nil, "it has %v", claim.Annotations)
		})
	}
}
