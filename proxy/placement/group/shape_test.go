package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	four    = `{spec: {parallelism: 4, completions: 4}}`
	optedIn = `{metadata: {annotations: {outrigger.dev/elect: ""}}}`
	elastic = `{spec: {headGroupSpec: {}, workerGroupSpecs: [{groupName: gpu, replicas: 4, minReplicas: 2, maxReplicas: 8}]}}`
	pytorch = `{spec: {pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 3}}}}`
	// byRegion has two Jobs of four pods.
	byRegion = `{metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: region}}, spec: {replicatedJobs: [{name: w, replicas: 2, template: ` + four + `}]}}`
)

func shapeFor(live, succeeded []*corev1.Pod, owner, part string) Shape {
	key, _ := Of(live[0])
	key.Part = part
	return ShapeOf(key, live, succeeded, asJSON(owner))
}

func describe(r Roster) string {
	if r.Missing > 0 {
		return fmt.Sprint("waits for ", r.Missing)
	}
	words := []string{fmt.Sprint("starts ", len(r.Core))}
	if len(r.Others) > 0 {
		words = append(words, fmt.Sprint(len(r.Others), " follow"))
	}
	for _, role := range r.Absent {
		words = append(words, strings.TrimSpace(fmt.Sprint("room for ", role.Count, " ", role.Name)))
	}
	return strings.Join(words, ", ")
}

func TestWhoStartsTogether(t *testing.T) {
	one := func(traits ...trait) []*corev1.Pod { return podsWith(1, traits...) }
	driver, workers := one(ofJobSet("driver", 0, 0)), podsWith(4, ofJobSet("w", 0, 0))
	jobSet := func(policy, ofWorkers string) string {
		return `{spec: {` + policy + `replicatedJobs: [{name: driver, template: {spec: {}}}, {name: w, ` + ofWorkers + `template: ` + four + `}]}}`
	}
	leaders := []*corev1.Pod{podWith(ofJobSet("w", 0, 0), exclusiveJobs), podWith(ofJobSet("w", 1, 0), exclusiveJobs)}
	leader := one(ofLeaderWorkerSet(0, 0))
	ray := func(head, workers string) string {
		return `{spec: {headGroupSpec: {template: ` + head + `}, workerGroupSpecs: [{groupName: gpu, ` + workers + `}]}}`
	}
	head := one(rayHead)
	const (
		local = `{metadata: {annotations: {outrigger.dev/local: ""}}}`
		stage = `template: {spec: {parallelism: 4, completions: 4, template: {spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`
	)

	for _, tc := range []struct {
		name               string
		pending, succeeded []*corev1.Pod
		owner, part        string
		age                time.Duration
		want               string
	}{
		{name: "a Job waits for its pods", pending: podsWith(3, ofIndexedJob), owner: four, want: "waits for 1"},
		{name: "however long that takes", pending: podsWith(3, ofIndexedJob), owner: four, age: time.Hour, want: "waits for 1"},
		{name: "and starts with all", pending: podsWith(4, ofIndexedJob), owner: four, want: "starts 4"},
		{name: "parallelism bounds it", pending: podsWith(2, ofIndexedJob), owner: `{spec: {parallelism: 2, completions: 10}}`, want: "starts 2"},
		{name: "completions do too", pending: podsWith(2, ofIndexedJob), owner: `{spec: {parallelism: 10, completions: 2}}`, want: "starts 2"},
		{name: "indexes that are over do not come again", pending: one(ofIndexedJob), owner: `{spec: {parallelism: 6, completions: 6}, status: {succeeded: 1, failedIndexes: "0,2-4"}}`, want: "starts 1"},
		{name: "the Job may not know that yet", pending: one(ofIndexedJob), succeeded: podsWith(3, ofIndexedJob), owner: four, want: "starts 1"},
		{name: "with no owner, those that are there", pending: podsWith(2, ofIndexedJob), want: "starts 2"},
		{name: "and with one that cannot be read", pending: podsWith(2, ofIndexedJob), owner: `{spec: {parallelism: many}}`, want: "starts 2"},

		{name: "a JobSet waits for every Job", pending: workers, owner: jobSet("", ""), want: "waits for 1"},
		{name: "and every replica", pending: slices.Concat(driver, workers), owner: jobSet("", "replicas: 2, "), want: "waits for 4"},
		{name: "and starts with all of them", pending: slices.Concat(driver, workers), owner: jobSet("", ""), want: "starts 5"},
		{name: "in order, the first makes room for the rest", pending: driver, owner: jobSet("startupPolicy: {startupPolicyOrder: InOrder}, ", ""), want: "starts 1, room for 4 w"},
		{name: "so does a TrainJob's initializer", pending: driver, owner: jobSet("", "dependsOn: [{name: driver, status: Complete}], "), want: "starts 1, room for 4 w"},
		{name: "then the rest come together", pending: workers[:3], succeeded: driver, owner: jobSet("", "dependsOn: [{name: driver, status: Complete}], "), want: "waits for 1"},
		{
			name: "a Job that is complete may have no pod left", pending: workers, want: "starts 4",
			owner: `{spec: {replicatedJobs: [{name: driver, template: {spec: {}}}, {name: w, template: ` + four + `}]}, status: {replicatedJobsStatus: [{name: driver, succeeded: 1}]}}`,
		},
		{
			name: "a later stage uses the same room", pending: workers, want: "starts 4",
			owner: `{spec: {replicatedJobs: [{name: w, ` + stage + `}, {name: tune, dependsOn: [{name: w, status: Complete}], ` + stage + `}]}}`,
		},
		{
			name: "and waits for its pods when its turn comes", pending: one(ofJobSet("tune", 0, 0)), succeeded: workers, want: "waits for 3",
			owner: `{spec: {replicatedJobs: [{name: w, ` + stage + `}, {name: tune, dependsOn: [{name: w, status: Complete}], ` + stage + `}]}}`,
		},
		{
			name: "and for room for its followers", pending: one(ofJobSet("tune", 0, 0), exclusiveJobs), succeeded: workers, want: "starts 1, room for 3 tune/followers",
			owner: `{metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: region}}, spec: {replicatedJobs: [{name: w, ` + stage + `}, ` +
				`{name: tune, dependsOn: [{name: w, status: Complete}], ` + stage + `}]}, status: {replicatedJobsStatus: [{name: w, succeeded: 1}]}}`,
		},
		{name: "exclusive leaders wait for each other", pending: leaders[:1], owner: byRegion, want: "waits for 1"},
		{name: "and not for their followers", pending: leaders, owner: byRegion, want: "starts 2, room for 6 w/followers"},
		{name: "among clusters, each Job is alone", pending: leaders[:1], owner: byRegion, part: "train-w-0", want: "starts 1, room for 3 w/followers"},
		{
			name: "even one that is not exclusive", pending: one(ofJobSet("w", 0, 0), label("jobset.sigs.k8s.io/replicatedjob-replicas", "2")), part: "train-w-0",
			owner: jobSet("", "replicas: 2, "), want: "waits for 3",
		},
		{
			name: "the topology may be on the pod template", pending: leaders[:1], want: "starts 1, room for 3 w/followers",
			owner: `{spec: {replicatedJobs: [{name: w, template: {spec: {parallelism: 4, template: {metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: region}}}}}}]}}`,
		},

		{name: "a leader waits for its workers", pending: leader, owner: `{spec: {startupPolicy: LeaderCreated}}`, want: "waits for 3"},
		{name: "and starts with them", pending: slices.Concat(leader, podsWith(3, ofLeaderWorkerSet(0, 1))), owner: `{spec: {}}`, want: "starts 4"},
		{name: "unless they wait for it to be ready", pending: leader, owner: `{spec: {startupPolicy: LeaderReady}}`, want: "starts 1, room for 3 worker"},
		{
			name: "or to be bound", pending: one(ofLeaderWorkerSet(0, 0), annotation("leaderworkerset.sigs.k8s.io/exclusive-topology", "rack")), owner: `{spec: {}}`,
			want: "starts 1, room for 3 worker",
		},
		{name: "or they may", pending: leader, want: "starts 1, room for 3 worker"},
		{name: "a group of one", pending: one(ofLeaderWorkerSet(0, 0), annotation("leaderworkerset.sigs.k8s.io/size", "1")), owner: `{spec: {}}`, want: "starts 1"},

		{name: "a Ray head waits for all its workers", pending: slices.Concat(head, podsWith(3, rayWorker)), owner: elastic, want: "waits for 1"},
		{name: "until its minimum will do", pending: slices.Concat(head, podsWith(3, rayWorker)), owner: elastic, age: 10 * time.Minute, want: "starts 3, 1 follow"},
		{name: "but no less", pending: slices.Concat(head, one(rayWorker)), owner: elastic, age: time.Hour, want: "waits for 1"},
		{name: "a replica may be several hosts", pending: head, owner: ray("{}", "replicas: 2, numOfHosts: 4"), want: "waits for 8"},
		{name: "replicas are at least the minimum", pending: head, owner: ray("{}", "minReplicas: 2"), want: "waits for 2"},
		{name: "and at most the maximum", pending: head, owner: ray("{}", "replicas: 9, maxReplicas: 3"), want: "waits for 3"},
		{name: "suspended workers do not come", pending: head, owner: ray("{}", "replicas: 2, suspend: true"), want: "starts 1"},
		{name: "nor does a head that stays in the source", pending: podsWith(2, rayWorker), owner: ray(local, "replicas: 2, template: {}"), want: "starts 2"},
		{name: "or that has not opted in", pending: podsWith(2, rayWorker), owner: ray("{}", "replicas: 2, template: "+optedIn), want: "starts 2"},
		{name: "unless the namespace elects all", pending: podsWith(2, rayWorker), owner: ray("{}", "replicas: 2, template: {}"), want: "waits for 1"},
		{name: "workers that are in no group do not count", pending: head, owner: ray("{}", "replicas: 2, template: {metadata: {labels: {outrigger.dev/group: none}}}"), want: "starts 1"},
		{name: "a submitter follows", pending: slices.Concat(head, one(raySubmitter)), owner: ray("{}", "replicas: 0"), want: "starts 1, 1 follow"},
		{name: "and waits for nobody by itself", pending: one(raySubmitter), owner: elastic, want: "starts 1"},

		{name: "a PyTorchJob waits for its master", pending: podsWith(3, ofKubeflow("PyTorchJob", "worker")), owner: pytorch, want: "waits for 1"},
		{
			name: "unless that has succeeded", pending: podsWith(3, ofKubeflow("PyTorchJob", "worker")), want: "starts 3",
			owner: `{spec: {pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 3}}}, status: {replicaStatuses: {Master: {succeeded: 1}}}}`,
		},
		{
			name: "an elastic one settles for its minimum", pending: podsWith(4, ofKubeflow("PyTorchJob", "worker")), age: time.Hour, want: "starts 2, 2 follow",
			owner: `{spec: {elasticPolicy: {minReplicas: 2}, pytorchReplicaSpecs: {Worker: {replicas: 4}}}}`,
		},
		{name: "a TFJob", pending: one(ofKubeflow("TFJob", "ps")), owner: `{spec: {tfReplicaSpecs: {PS: {replicas: 2}, Worker: {replicas: 2}}}}`, want: "waits for 3"},
		{name: "an XGBoostJob", pending: one(ofKubeflow("XGBoostJob", "master")), owner: `{spec: {xgbReplicaSpecs: {Master: {}, Worker: {replicas: 2}}}}`, want: "waits for 2"},
		{name: "a PaddleJob", pending: one(ofKubeflow("PaddleJob", "worker")), owner: `{spec: {paddleReplicaSpecs: {Worker: {replicas: 2}}}}`, want: "waits for 1"},
		{name: "a JAXJob", pending: one(ofKubeflow("JAXJob", "worker")), owner: `{spec: {jaxReplicaSpecs: {Worker: {replicas: 2}}}}`, want: "waits for 1"},
		{name: "an MPIJob waits for its launcher", pending: podsWith(2, ofMPIOperator("worker")), owner: `{spec: {mpiReplicaSpecs: {Launcher: {}, Worker: {replicas: 2}}}}`, want: "waits for 1"},
		{
			name: "unless that waits for the workers", pending: podsWith(2, ofMPIOperator("worker")), want: "starts 2, room for 1 launcher",
			owner: `{spec: {launcherCreationPolicy: WaitForWorkersReady, mpiReplicaSpecs: {Launcher: {}, Worker: {replicas: 2}}}}`,
		},

		{name: "Kueue's pod group", pending: podsWith(2, inKueueGroup), want: "waits for 1"},
		{name: "with fast admission", pending: one(inKueueGroup, annotation("kueue.x-k8s.io/pod-group-fast-admission", "true")), want: "starts 1, room for 2"},
		{name: "the retry of its last pod", pending: one(inKueueGroup), succeeded: podsWith(2, inKueueGroup), want: "starts 1"},
		{name: "Volcano's has a minimum", pending: podsWith(3, inVolcanoGroup), owner: `{spec: {minMember: 2}}`, want: "starts 2, 1 follow"},
		{name: "if it exists", pending: podsWith(3, inVolcanoGroup), want: "starts 3"},
		{name: "our label with a size", pending: podsWith(2, inOwnGroup, size("3")), want: "waits for 1"},
		{name: "and without", pending: podsWith(2, inOwnGroup), want: "starts 2"},
		{name: "a StatefulSet makes its pods one by one", pending: one(inOwnGroup, size("3"), ofStatefulSet("db")), owner: `{spec: {podManagementPolicy: OrderedReady}}`, want: "starts 1, room for 2"},
		{name: "or in parallel", pending: one(inOwnGroup, size("3"), ofStatefulSet("db")), owner: `{spec: {podManagementPolicy: Parallel}}`, want: "waits for 2"},
		{
			name: "an earlier Job's success does not count", pending: one(inOwnGroup, size("3"), ofJob("a")),
			succeeded: podsWith(3, inOwnGroup, size("3"), ofJob("a"), ofAnEarlierOwner, ranForAMinute), want: "waits for 2",
		},
		{
			name: "that of the group's other Job does", pending: one(inOwnGroup, size("3"), ofJob("b")),
			succeeded: slices.Concat(one(inOwnGroup, size("3"), ofJob("a"), ranForAMinute), one(inOwnGroup, size("3"), ofJob("b"), ranForAMinute)), want: "starts 1",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			roster := shapeFor(tc.pending, tc.succeeded, tc.owner, tc.part).Muster(tc.pending, created.Add(tc.age))
			if got := describe(roster); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestOnlyAGroupThatMayGrowPauses(t *testing.T) {
	unsized := podsWith(2, inOwnGroup)
	unsized[1].CreationTimestamp.Time = created.Add(time.Minute)
	if got, want := shapeFor(unsized, nil, "", "").Muster(unsized, created).ReadyAt, created.Add(time.Minute+gathering); !got.Equal(want) {
		t.Errorf("with no size, it is ready at %s, want %s", got, want)
	}
	whole := podsWith(4, ofIndexedJob)
	if got := shapeFor(whole, nil, four, "").Muster(whole, created).ReadyAt; !got.IsZero() {
		t.Errorf("with all its pods, it waits until %s", got)
	}
}

func TestOnlyAQueuesGroupMayHavePodsInTheSource(t *testing.T) {
	for _, tc := range []struct {
		name     string
		pod      trait
		owner    string
		givesWay bool
	}{
		{"Kueue's", inKueueGroup, "", true},
		{"Volcano's", inVolcanoGroup, `{spec: {minMember: 2}}`, true},
		{"ours", all(inOwnGroup, size("2")), "", false},
		{"a Job", ofIndexedJob, four, false},
	} {
		pending := podsWith(1, tc.pod)
		if roster := shapeFor(pending, nil, tc.owner, "").Muster(pending, created); roster.Missing == 0 || roster.MissedAt.After(created) != tc.givesWay {
			t.Errorf("%s: it %s until %s", tc.name, describe(roster), roster.MissedAt)
		}
	}
}

func TestLacks(t *testing.T) {
	head, follower := podsWith(1, rayHead), all(ofJobSet("w", 0, 1), exclusiveJobs)
	for _, tc := range []struct {
		name               string
		waiting            trait
		running, succeeded []*corev1.Pod
		owner              string
		want               bool
	}{
		{"a Job needs every pod", ofIndexedJob, podsWith(3, ofIndexedJob), nil, four, true},
		{"but no more", ofIndexedJob, podsWith(4, ofIndexedJob), nil, four, false},
		{"also when some have succeeded", ofIndexedJob, podsWith(1, ofIndexedJob), podsWith(2, ofIndexedJob), four, true},
		{"a leader needs its workers", ofLeaderWorkerSet(0, 1), podsWith(1, ofLeaderWorkerSet(0, 0)), nil, `{spec: {}}`, true},
		{"and its followers", follower, podsWith(2, ofJobSet("w", 0, 0), exclusiveJobs), nil, byRegion, true},
		{"a PyTorchJob needs its master", ofKubeflow("PyTorchJob", "master"), podsWith(3, ofKubeflow("PyTorchJob", "worker")), nil, pytorch, true},
		{"Ray below its minimum", rayWorker, slices.Concat(head, podsWith(1, rayWorker)), nil, elastic, true},
		{"Ray at its minimum", rayWorker, slices.Concat(head, podsWith(2, rayWorker)), nil, elastic, false},
		{"Ray with no head", rayHead, podsWith(4, rayWorker), nil, elastic, true},
		{"Ray's submitter", raySubmitter, slices.Concat(head, podsWith(1, rayWorker)), nil, elastic, false},
		{"Kueue's pod group", inKueueGroup, podsWith(2, inKueueGroup), nil, "", true},
		{"Volcano's at its minimum", inVolcanoGroup, podsWith(2, inVolcanoGroup), nil, `{spec: {minMember: 2}}`, false},
		{"a group of no known size", inOwnGroup, podsWith(1, inOwnGroup), nil, "", false},
	} {
		waiting := podWith(tc.waiting)
		if got := shapeFor(append([]*corev1.Pod{waiting}, tc.running...), tc.succeeded, tc.owner, "").Lacks(waiting, tc.running); got != tc.want {
			t.Errorf("%s: got %t", tc.name, got)
		}
	}
}

// A group that lacked a pod as soon as its core ran would be ended and started again for ever.
func TestACoreThatRunsLacksNobody(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var specs []string
		pending := podsWith(random.IntN(2), rayHead)
		for i := range 1 + random.IntN(3) {
			least := random.IntN(3)
			specs = append(specs, fmt.Sprintf("{groupName: g%d, minReplicas: %d, replicas: %d, numOfHosts: %d}", i, least, least+random.IntN(3), random.IntN(3)))
			pending = append(pending, podsWith(1+random.IntN(8), ofRay("worker", fmt.Sprint("g", i)))...)
		}
		random.Shuffle(len(pending), func(i, j int) { pending[i], pending[j] = pending[j], pending[i] })
		shape := shapeFor(pending, nil, `{spec: {workerGroupSpecs: [`+strings.Join(specs, ", ")+`]}}`, "")
		early, late := shape.Muster(pending, created), shape.Muster(pending, created.Add(compromise))
		if late.Missing > early.Missing || len(late.Core) > len(early.Core) {
			t.Fatalf("seed %d: with time, it goes from %q to %q", seed, describe(early), describe(late))
		}
		for _, roster := range []Roster{early, late} {
			everyone := slices.Concat(roster.Core, roster.Others)
			if everyone[0] != pending[0] || len(everyone) != len(pending) || !sets.New(everyone...).HasAll(pending...) {
				t.Fatalf("seed %d: the roster does not have each pod once, with the first at its head", seed)
			}
			if roster.Missing == 0 && slices.ContainsFunc(roster.Others, func(pod *corev1.Pod) bool { return shape.Lacks(pod, roster.Core) }) {
				t.Fatalf("seed %d: it %s, and lacks one of those", seed, describe(roster))
			}
		}
	}
}

func TestTheGreatestSizeHolds(t *testing.T) {
	for _, sizes := range [][2]string{{"2", "5"}, {"5", "2"}, {"many", "5"}} {
		pods := []*corev1.Pod{podWith(inOwnGroup, size(sizes[0])), podWith(inOwnGroup, size(sizes[1]))}
		if got := describe(shapeFor(pods, nil, "", "").Muster(pods, pods[0].CreationTimestamp.Time)); got != "waits for 3" {
			t.Errorf("with the sizes %v, it %s", sizes, got)
		}
	}
}
