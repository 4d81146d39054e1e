package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"outrigger.dev/outrigger/test/lab"
)

// The processes whose CPU time is added up, beside the lab's components.
const etcd, driver = "etcd", "benchmark"

// cpuTimes is what each kind of process has used in all clusters, over some time.
type cpuTimes struct {
	of   map[string]time.Duration
	over time.Duration
}

// ours counts every replica, in every cluster.
func (c cpuTimes) ours() time.Duration { return c.of[lab.Proxy] + c.of[lab.Agent] }

func (c cpuTimes) total() (sum time.Duration) {
	for _, used := range c.of {
		sum += used
	}
	return sum
}

// busy returns the share of the machine that was used, in percent.
func (c cpuTimes) busy() float64 {
	return 100 * c.total().Seconds() / c.over.Seconds() / float64(runtime.NumCPU())
}

// cpuDuring leaves out a process that ends meanwhile, as an agent does when its cluster is frozen.
func (r *rig) cpuDuring(work func() error) (cpuTimes, error) {
	kinds := map[int]string{r.EtcdPID: etcd, os.Getpid(): driver}
	for _, cluster := range r.Clusters() {
		for _, component := range []string{lab.APIServer, lab.ControllerManager, lab.Scheduler, lab.Kwok, lab.Proxy, lab.Agent} {
			for _, pid := range cluster.PIDs(component) {
				kinds[pid] = component
			}
		}
	}
	before := map[int]time.Duration{}
	for pid := range kinds {
		before[pid], _ = cpuTime(pid)
	}
	began := time.Now()
	err := work()
	used := cpuTimes{of: map[string]time.Duration{}, over: time.Since(began)}
	for pid, kind := range kinds {
		if after, alive := cpuTime(pid); alive {
			used.of[kind] += after - before[pid]
		}
	}
	if err == nil && used.total() == 0 {
		err = errors.New("/proc shows no CPU time")
	}
	return used, err
}

func cpuTime(pid int) (_ time.Duration, alive bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err == nil
}

// memory is that of a leader, in megabytes.
type memory struct {
	// live is its heap and stacks after a collection, and peak the most that was ever resident.
	live, peak float64
}

var liveBytes = regexp.MustCompile(`(?m)^# (?:HeapAlloc|Stack) = (\d+)`)

func (r *rig) memory(ctx context.Context) (memory, error) {
	return r.memoryOf(ctx, r.Source, lab.Proxy)
}

func (r *rig) memoryOf(ctx context.Context, cluster *lab.Cluster, component string) (m memory, err error) {
	leader, err := cluster.Leader(ctx, component)
	if err != nil {
		return m, err
	}
	var profile []byte
	// What a sync.Pool holds survives one collection.
	for range 2 {
		if profile, err = fetch(ctx, cluster.ProfileURL(leader)+"/heap?gc=1&debug=1"); err != nil {
			return m, err
		}
	}
	if r.profile {
		if err := os.WriteFile(filepath.Join(r.out, component+"-heap.txt"), profile, 0o644); err != nil {
			return m, err
		}
	}
	for _, match := range liveBytes.FindAllSubmatch(profile, -1) {
		bytes, _ := strconv.ParseFloat(string(match[1]), 64) // They are digits.
		m.live += bytes / 1e6
	}
	pids := cluster.PIDs(leader)
	if len(pids) == 0 || m.live == 0 {
		return m, fmt.Errorf("the memory of %s cannot be read", leader)
	}
	process, err := procfs.NewProc(pids[0])
	if err != nil {
		return m, err
	}
	status, err := process.NewStatus()
	m.peak = float64(status.VmHWM) / 1e6
	return m, err
}

// profiled does some work and, if profiles are wanted, writes one for each few seconds of it.
// They are of the source, the first target, and Outrigger's leaders there.
func (r *rig) profiled(ctx context.Context, name string, work func() error) error {
	if !r.profile {
		return work()
	}
	const seconds = "4"
	var group errgroup.Group
	var done atomic.Bool
	keep := func(of string, get func() ([]byte, error)) {
		group.Go(func() error {
			for part := 1; !done.Load(); part++ {
				data, err := get()
				if err == nil {
					err = os.WriteFile(filepath.Join(r.out, fmt.Sprintf("%s-%s-%d.pprof", name, of, part)), data, 0o644)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	defer done.Store(true)
	for component, cluster := range map[string]*lab.Cluster{lab.Proxy: r.Source, lab.Agent: r.Targets[0]} {
		leader, err := cluster.Leader(ctx, component)
		if err != nil {
			return err
		}
		keep(component, func() ([]byte, error) { return fetch(ctx, cluster.ProfileURL(leader)+"/profile?seconds="+seconds) })
		keep(cluster.Name+"-apiserver", func() ([]byte, error) {
			return r.clients[cluster].CoreV1().RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", seconds).DoRaw(ctx)
		})
	}
	err := work()
	done.Store(true)
	return errors.Join(err, group.Wait())
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
