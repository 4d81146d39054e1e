package target

import (
	"strings"
	"testing"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/target/scheduler/coscheduling"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// pluginsOf returns what upstream's scheduler makes of a configuration.
func pluginsOf(t *testing.T, cfg *config.KubeSchedulerConfiguration) *config.Plugins {
	t.Helper()
	client := fake.NewClientset()
	s := &shared{informers: informers.NewSharedInformerFactory(client, 0), preemptors: map[string]*preemption.Preemptor{}}
	members, err := podgroup.IndexMembers(s.informers.Core().V1().Pods().Informer())
	if err == nil {
		s.gangs, err = coscheduling.NewGangs(podgroup.NewCache(t.Context(), nil), members, s.informers)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.reservations = preemption.NewReservations(s.informers.Core().V1().Pods().Lister())
	recorders := profile.NewRecorderFactory(events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()}))
	scheduler, err := upstream.New(t.Context(), client, s.informers, nil, recorders,
		append(schedulerconfig.Options(cfg), upstream.WithFrameworkOutOfTreeRegistry(schedulerconfig.Registry(cfg, s.plugins())))...)
	if err != nil {
		t.Fatal(err)
	}
	return scheduler.Profiles[cfg.Profiles[0].SchedulerName].ListPlugins()
}

func listed(sets ...config.PluginSet) string {
	var lists []string
	for _, set := range sets {
		var names []string
		for _, plugin := range set.Enabled {
			names = append(names, plugin.Name)
		}
		lists = append(lists, strings.Join(names, " "))
	}
	return strings.Join(lists, "; ")
}

func TestExampleProfile(t *testing.T) {
	cfg, err := dialect.Load("../examples/scheduler-plugins/config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	plugins := pluginsOf(t, cfg)
	const want = "Coscheduling; DynamicResources Coscheduling CapacityScheduling NodeResourceTopologyMatch DefaultPreemption"
	if got := listed(plugins.QueueSort, plugins.PostFilter); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestProfiles(t *testing.T) {
	const both = "multiPoint: {enabled: [{name: CapacityScheduling}, {name: Coscheduling}]}"
	args := func(plugin, args string) string { return "pluginConfig: [{name: " + plugin + ", args: " + args + "}]" }
	// A result is the queue sort and the PostFilter plugins, or a part of the error.
	for text, want := range map[string]string{
		"plugins: {" + both + "}": "PrioritySort; DynamicResources Coscheduling CapacityScheduling DefaultPreemption",
		"plugins: {" + both + `, queueSort: {enabled: [{name: Coscheduling}], disabled: [{name: "*"}]}, postFilter: {enabled: [{name: CapacityScheduling}], disabled: [{name: "*"}]}}`: "Coscheduling; Coscheduling CapacityScheduling",
		"plugins: {" + both + ", postFilter: {disabled: [{name: CapacityScheduling}]}}":                                                                                                "PrioritySort; DynamicResources Coscheduling CapacityScheduling DefaultPreemption",
		"plugins: {multiPoint: {enabled: [{name: CapacityScheduling}], disabled: [{name: PrioritySort}, {name: DefaultPreemption}]}}":                                                  "PrioritySort; DynamicResources CapacityScheduling",
		"plugins: {preFilter: {enabled: [{name: CapacityScheduling}]}, reserve: {enabled: [{name: CapacityScheduling}]}}":                                                              "PrioritySort; DynamicResources CapacityScheduling DefaultPreemption",
		"plugins: {filter: {enabled: [{name: NodeResourceTopologyMatch}]}, score: {enabled: [{name: NodeResourceTopologyMatch}]}}":                                                     "PrioritySort; DynamicResources NodeResourceTopologyMatch DefaultPreemption",
		"plugins: {preFilter: {enabled: [{name: CapacityScheduling}]}}":                                                                                                                "not enabled at reserve",
		"plugins: {multiPoint: {enabled: [{name: CapacitySheduling}]}}":                                                                                                                `there is no plugin "CapacitySheduling"`,
		args("NodeResourceTopologyMatch", "{cacheResyncPeriodSeconds: 5, cache: {resyncMethod: All}, scoringStrategy: {type: LeastNUMANodes}}"):                                        "PrioritySort; DynamicResources DefaultPreemption",
		args("NodeResourceTopologyMatch", "{scoringStrategy: {type: Fewest}}"):                                                                                                         `scoringStrategy.type: Unsupported value: "Fewest"`,
		args("NodeResourcesAllocatable", "{mode: Smallest}"):                                                                                                                           `mode: Unsupported value: "Smallest"`,
		args("NodeResourcesAllocatable", "{resources: [{name: cpu, weight: -1}]}"):                                                                                                     "resources[0].weight: Invalid value: -1",
		args("CapacityScheduling", "{borrow: true}"):                                                                                                                                   `unknown field "borrow"`,
	} {
		cfg, err := dialect.Parse([]byte("profiles: [{schedulerName: second, " + text + "}]"))
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v, want %s", text, err, want)
			}
			continue
		}
		if plugins := pluginsOf(t, cfg); listed(plugins.QueueSort, plugins.PostFilter) != want {
			t.Errorf("%s: got %s, want %s", text, listed(plugins.QueueSort, plugins.PostFilter), want)
		}
	}
}
