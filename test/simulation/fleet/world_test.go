// Package fleet runs the real proxy and agents on virtual time. The API servers, and the targets' schedulers,
// kubelets and autoscalers, are models.
package fleet

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	ctrl "sigs.k8s.io/controller-runtime"

	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

const (
	gpu       = corev1.ResourceName("nvidia.com/gpu")
	namespace = "team"
)

var (
	seeds     = flag.Uint64("seeds", 1, "how many runs to make of each scenario")
	verbosity = flag.Int("log", -1, "show the programs' logs up to this level; 2 has each decision")
)

func TestMain(m *testing.M) {
	flag.Parse()
	logger := logr.Discard()
	if *verbosity >= 0 {
		logger = textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(*verbosity)))
	}
	klog.SetLoggerWithOptions(logger, klog.ContextualLogger(true))
	ctrl.SetLogger(logger)
	// The default handlers pause after each error, by a clock that all runs would share.
	utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:1]
	// Upstream's scheduler listens for this signal, and the runtime's first listener must be outside virtual time.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR2)
	m.Run()
}

// world is one run. The models take their steps in the test's goroutine, while it lets time pass. The seed
// fixes their choices, but not how the programs' goroutines interleave.
type world struct {
	*testing.T
	rand    *rand.Rand
	network *apiserver.Network
	source  *source
	targets []*target
	history
	// observe is told of each change, before the models are.
	observe func(apiserver.Change)
	// violate reports a group that has broken an invariant.
	violate func(format string, args ...any)
	// bare says that Outrigger does not run, and the scenario puts pods into the targets itself.
	bare bool
	// bound and ended, unless they are nil, are told of each delegate, by the name of its proxy pod.
	bound func(pod string, in *target)
	ended func(pod string, phase corev1.PodPhase)
}

// each runs a scenario once for each seed. Its targets have no nodes, and their autoscalers may add ten of 8 GPUs.
func each(t *testing.T, targets int, scenario func(w *world)) {
	t.Parallel()
	alone(t, targets, scenario)
}

// alone is for a scenario that reads the metrics, which all runs in a process share.
func alone(t *testing.T, targets int, scenario func(w *world)) {
	for seed := uint64(1); seed <= *seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, seed, targets, false, scenario)
		})
	}
}

func run(t *testing.T, seed uint64, targets int, bare bool, scenario func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, rand: rand.New(rand.NewPCG(seed, 0)), network: apiserver.NewNetwork(seed), history: newHistory(), violate: t.Fatalf, bare: bare}
		t.Cleanup(func() { time.Sleep(time.Minute) }) // What the programs have left waiting for a timer ends meanwhile.
		w.source = newSource(w)
		for i := range targets {
			w.targets = append(w.targets, newTarget(w, fmt.Sprint("target-", i+1)))
		}
		if !bare {
			w.source.lead()
		}
		w.pass(5 * time.Second)
		scenario(w)
	})
}

// addCluster makes one with what every cluster has.
func (w *world) addCluster(name string) *apiserver.Cluster {
	c := w.network.Add(name)
	apiserver.Create(c, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}})
	apiserver.Create(c, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{v1alpha1.EnabledLabel: "true"}}})
	apiserver.Create(c, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgent}, Value: 10, PreemptionPolicy: new(corev1.PreemptNever)})
	return c
}

func (w *world) connect(http.RoundTripper) http.RoundTripper { return w.network }

var flags = operator.Flags{Namespace: "outrigger-system", HealthAddr: "0", MetricsAddr: "0", PprofAddr: "0"}

// start runs a program in a cluster until the test ends, or the result is called.
func (w *world) start(c *apiserver.Cluster, connect transport.WrapperFunc, program func(context.Context, *operator.Cluster) error) (stop func()) {
	system, _ := apiserver.Get(c, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}})
	config := &rest.Config{Host: "https://" + c.Name, QPS: -1, WrapTransport: connect}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := program(ctx, &operator.Cluster{Config: config, Client: kubernetes.NewForConfigOrDie(config), ID: system.UID}); err != nil && ctx.Err() == nil {
			w.Errorf("the program in %s has ended: %v", c.Name, err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	w.Cleanup(stop)
	return stop
}

// pass lets time go by. The models answer each change at once, and look at the clock once a second.
func (w *world) pass(d time.Duration) {
	w.Helper()
	for range d / time.Second {
		for second, over := time.After(time.Second), false; !over; {
			select {
			case <-w.network.Changed:
				w.react()
			case <-second:
				over = true
			}
		}
		for _, t := range w.targets {
			w.react()
			t.tick()
		}
		w.react()
		w.source.tick()
		w.checkGroups()
	}
}

func (w *world) react() {
	w.Helper()
	for changes := w.network.Changes(); changes != nil; changes = w.network.Changes() {
		for _, change := range changes {
			if !w.bare {
				w.check(change)
			}
			if w.observe != nil {
				w.observe(change)
			}
			if i := slices.IndexFunc(w.targets, func(t *target) bool { return t.Cluster == change.Cluster }); i >= 0 {
				w.targets[i].follow(change)
			}
		}
		for _, t := range w.targets {
			t.schedule()
		}
	}
}

// until lets time go by until a condition holds, which must be within a limit.
func (w *world) until(limit time.Duration, what string, holds func() bool) {
	w.Helper()
	for end := time.Now().Add(limit); !holds(); w.pass(time.Second) {
		if time.Now().After(end) {
			w.Fatalf("not within %s: %s\n%s", limit, what, w.source.describe())
		}
	}
}

func (w *world) candidates() (count int) {
	for _, t := range w.targets {
		count += len(t.unbound)
	}
	return count
}

// writesPerMinute lets time go by, and returns the mean rate in all clusters.
func (w *world) writesPerMinute(over time.Duration) float64 {
	before := w.network.Writes()
	w.pass(over)
	return float64(w.network.Writes()-before) / over.Minutes()
}

func gpusOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Name(gpu, resource.DecimalSI).Value()
}

func gpus(count int64) corev1.ResourceList {
	return corev1.ResourceList{gpu: *resource.NewQuantity(count, resource.DecimalSI)}
}

func must[T any](value T, err error) T {
	utilruntime.Must(err)
	return value
}
