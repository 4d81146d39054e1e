package group

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOf(t *testing.T) {
	gang, optsOut := label("scheduling.x-k8s.io/pod-group", "gang"), label("outrigger.dev/group", "none")
	native := func(pod *corev1.Pod) {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("gang")}
	}
	for _, tc := range []struct {
		name         string
		pod          trait
		group, owner string
	}{
		{"a bare pod", all(), "", ""},
		{"a Deployment", ownedBy("apps/v1", "ReplicaSet", "web"), "", ""},
		{"a StatefulSet", all(ofStatefulSet("db"), subdomain("db")), "", ""},
		{"a plain Job, even with a subdomain", all(ofJob("ddp"), subdomain("ddp")), "", ""},
		{"an Indexed Job with no subdomain", all(ofJob("ddp"), index(0)), "", ""},
		{"another API's Job", all(ofIndexedJob, ownedBy("batch.volcano.sh/v1alpha1", "Job", "ddp")), "", ""},
		{"an Indexed Job", ofIndexedJob, "Job ddp", "jobs.batch/v1 ddp"},

		{"a JobSet, and not its Indexed Job", ofJobSet("w", 0, 1), "JobSet train", "jobsets.jobset.x-k8s.io/v1alpha2 train"},
		{"a LeaderWorkerSet", ofLeaderWorkerSet(2, 1), "LeaderWorkerSet group serve-2", "leaderworkersets.leaderworkerset.x-k8s.io/v1 serve"},
		{"a Ray head", rayHead, "RayCluster ray", "rayclusters.ray.io/v1 ray"},
		{"a RayJob's submitter", raySubmitter, "RayCluster ray", "rayclusters.ray.io/v1 ray"},
		{"another Job that dials Ray", all(ofJob("client"), dialsRay("RAY_DASHBOARD_ADDRESS")), "", ""},
		{"a PyTorchJob", ofKubeflow("PyTorchJob", "master"), "PyTorchJob train", "pytorchjobs.kubeflow.org/v1 train"},
		{"a TFJob", ofKubeflow("TFJob", "ps"), "TFJob train", "tfjobs.kubeflow.org/v1 train"},
		{"an XGBoostJob", ofKubeflow("XGBoostJob", "worker"), "XGBoostJob train", "xgboostjobs.kubeflow.org/v1 train"},
		{"a PaddleJob", ofKubeflow("PaddleJob", "worker"), "PaddleJob train", "paddlejobs.kubeflow.org/v1 train"},
		{"a JAXJob", ofKubeflow("JAXJob", "worker"), "JAXJob train", "jaxjobs.kubeflow.org/v1 train"},
		{"the training operator's MPIJob", ofKubeflow("MPIJob", "worker"), "MPIJob train", "mpijobs.kubeflow.org/v1 train"},
		{"the MPI operator's", all(ofMPIOperator("launcher"), ofJob("train-launcher")), "MPIJob train", "mpijobs.kubeflow.org/v2beta1 train"},
		{"an unknown kind of Kubeflow's", ofKubeflow("NewJob", "worker"), "Kubeflow job train", ""},
		{"Kueue's pod group", inKueueGroup, "Kueue pod group queued", ""},
		{"by annotation", annotation("kueue.x-k8s.io/pod-group-name", "queued"), "Kueue pod group queued", ""},
		{"of a StatefulSet", all(inKueueGroup, ofStatefulSet("db")), "Kueue pod group queued", "statefulsets.apps/v1 db"},
		{"Volcano's", inVolcanoGroup, "Volcano PodGroup vc", "podgroups.scheduling.volcano.sh/v1beta1 vc"},
		{"by its other annotation", annotation("scheduling.volcano.sh/group-name", "vc"), "Volcano PodGroup vc", "podgroups.scheduling.volcano.sh/v1beta1 vc"},
		{"our label", inOwnGroup, "Group mine", ""},

		{"a controller comes before a queue", all(rayWorker, inKueueGroup, inVolcanoGroup), "RayCluster ray", "rayclusters.ray.io/v1 ray"},
		{"our label before a controller", all(rayWorker, inOwnGroup), "Group mine", ""},
		{"a PodGroup before all", all(rayWorker, inOwnGroup, gang), "PodGroup gang", ""},
		{"a native one too", all(rayWorker, native), "PodGroup gang", ""},
		{"none turns inference off", all(ofJobSet("w", 0, 0), optsOut), "", ""},
		{"but not a PodGroup", all(gang, optsOut), "PodGroup gang", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pod := podWith(tc.pod)
			key, member := Of(pod)
			if got := strings.TrimSpace(key.Kind + " " + key.Name); got != tc.group || member != (tc.group != "") || key.Has(pod) != member {
				t.Errorf("got the group %q (member: %t), want %q", got, member, tc.group)
			}
			got := ""
			if owner := OwnerOf(pod); owner != (Owner{}) {
				got = fmt.Sprint(owner.Resource.GroupResource(), "/", owner.Resource.Version, " ", owner.Name)
				if !slices.Contains(Owners, owner.Resource) {
					t.Errorf("the chart would not let the proxy read %s", got)
				}
			}
			if got != tc.owner {
				t.Errorf("got the owner %q, want %q", got, tc.owner)
			}
		})
	}
}

func TestWhichPodsShareAGroup(t *testing.T) {
	for _, tc := range []struct {
		name       string
		one, other trait
		together   bool
	}{
		{"the Jobs of a JobSet", ofJobSet("driver", 0, 0), ofJobSet("w", 1, 3), true},
		{"its restart", ofJobSet("w", 0, 0), all(ofJobSet("w", 0, 0), label("jobset.sigs.k8s.io/restart-attempt", "1")), false},
		{"a new JobSet of its name", ofJobSet("w", 0, 0), all(ofJobSet("w", 0, 0), label("jobset.sigs.k8s.io/jobset-uid", "new")), false},
		{"a new Job of one name", ofIndexedJob, all(ofIndexedJob, ofAnEarlierOwner), false},
		{"a leader and its worker", ofLeaderWorkerSet(0, 0), ofLeaderWorkerSet(0, 3), true},
		{"two replicas", ofLeaderWorkerSet(0, 0), ofLeaderWorkerSet(1, 0), false},
		{"two revisions", ofLeaderWorkerSet(0, 0), all(ofLeaderWorkerSet(0, 0), label("leaderworkerset.sigs.k8s.io/template-revision-hash", "v2")), false},
		{"a head and its submitter", rayHead, raySubmitter, true},
		{"two kinds with one name", ofKubeflow("PyTorchJob", "worker"), ofKubeflow("TFJob", "worker"), false},
		{"two namespaces", inOwnGroup, all(inOwnGroup, func(pod *corev1.Pod) { pod.Namespace = "other" }), false},
	} {
		key, _ := Of(podWith(tc.one))
		other, _ := Of(podWith(tc.other))
		if key.Has(podWith(tc.other)) != tc.together || (key.String() == other.String()) != tc.together {
			t.Errorf("%s: got %s and %s, want together: %t", tc.name, key, other, tc.together)
		}
	}
}

func TestAPartHasOneJob(t *testing.T) {
	key, _ := Of(podWith(ofJobSet("w", 0, 0), exclusiveJobs))
	key.Part = "train-w-0"
	own, other := podWith(ofJobSet("w", 0, 1), exclusiveJobs), podWith(ofJobSet("w", 1, 0), exclusiveJobs)
	if !key.Has(own) || key.Has(other) || !key.Whole().Has(other) {
		t.Errorf("it has its own follower: %t, another leader: %t, and as a whole: %t", key.Has(own), key.Has(other), key.Whole().Has(other))
	}
}

func TestServices(t *testing.T) {
	services := []*corev1.Service{
		{ObjectMeta: metav1.ObjectMeta{Name: "ddp"}}, {ObjectMeta: metav1.ObjectMeta{Name: "train"}}, {ObjectMeta: metav1.ObjectMeta{Name: "serve"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "pod"}}, {ObjectMeta: metav1.ObjectMeta{Name: "metrics"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "ray-head-svc", Labels: map[string]string{"ray.io/node-type": "head"}}},
	}
	for _, tc := range []struct {
		name          string
		pod           trait
		named, needed string
	}{
		{"an Indexed Job", ofIndexedJob, "ddp", "ddp"},
		{"a JobSet", ofJobSet("w", 0, 0), "train", "train"},
		{"a LeaderWorkerSet", ofLeaderWorkerSet(0, 1), "serve", "serve"},
		{"a PyTorchJob has one for each pod", ofKubeflow("PyTorchJob", "worker"), "pod", "pod"},
		{"the training operator's MPIJob has none", ofKubeflow("MPIJob", "worker"), "", ""},
		{"the MPI operator's has one", ofMPIOperator("worker"), "train", "train"},
		{"a Ray head's may have any name", rayHead, "", "ray-head-svc"},
		{"a pod group", inKueueGroup, "", ""},
	} {
		pod := podWith(tc.pod)
		var needed []string
		for _, service := range services {
			if FindsMembersBy(service, pod) {
				needed = append(needed, service.Name)
			}
		}
		if named := strings.Join(ServicesOf(pod), " "); named != tc.named || strings.Join(needed, " ") != tc.needed {
			t.Errorf("%s: it names %q and needs %q, want %q and %q", tc.name, named, needed, tc.named, tc.needed)
		}
	}
	if FindsMembersBy(services[0], podWith(subdomain("ddp"))) {
		t.Error("a pod that is in no group would wait for its Service")
	}
}

func TestCheck(t *testing.T) {
	for _, tc := range []struct {
		name    string
		pod     trait
		problem string
	}{
		{"no group", all(), ""},
		{"no size", inOwnGroup, ""},
		{"the least", all(inOwnGroup, size("1")), ""},
		{"the most", all(inOwnGroup, size("10000")), ""},
		{"a size alone", size("4"), "needs the label outrigger.dev/group"},
		{"a label", all(inOwnGroup, label("outrigger.dev/group-size", "4")), "is an annotation"},
		{"zero", all(inOwnGroup, size("0")), "from 1 to 10000"},
		{"too many", all(inOwnGroup, size("10001")), "from 1 to 10000"},
		{"a word", all(inOwnGroup, size("four")), `is "four"`},
		{"nothing", all(inOwnGroup, size("")), `is ""`},
	} {
		if err := Check(podWith(tc.pod)); (err == nil) != (tc.problem == "") || err != nil && !strings.Contains(err.Error(), tc.problem) {
			t.Errorf("%s: got %v, want %q", tc.name, err, tc.problem)
		}
	}
}
