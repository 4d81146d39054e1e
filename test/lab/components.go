package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/test/lab/internal/process"
)

// The components of a cluster. Proxy and Agent mean all replicas; "proxy-0" or "agent-1" means one.
const (
	APIServer         = "apiserver"
	ControllerManager = "controller-manager"
	Scheduler         = "scheduler"
	Kwok              = "kwok"
	Proxy             = "proxy"
	Agent             = "agent"
	// SecondScheduler is the chart's, when its values turn it on.
	SecondScheduler = "second-scheduler"
)

// replica is one process of a component.
type replica struct {
	*process.Process
	// name is the component's, with an ordinal if it comes from a Deployment.
	name string
	// ready returns nil when the process serves. It is nil for a process that has no port.
	ready func(context.Context) error
	// These are zero unless the process serves them.
	metrics, pprof, webhook port
}

func (r *replica) waitReady(ctx context.Context) error {
	if r.ready == nil {
		return nil
	}
	return waitFor(ctx, fmt.Sprintf("%s to be ready (its log is %s)", r.Name, r.Log), r.ready, r.Process)
}

// Kill sends a component SIGKILL, and waits until it is gone. It stays down until Start.
func (c *Cluster) Kill(component string) error {
	return c.each(component, func(r *replica) error {
		r.Kill()
		return nil
	})
}

// Start runs a killed component again, on its old ports, and waits until it is ready. It does not
// wait while that cannot happen, because the component or its API server is frozen or down.
func (c *Cluster) Start(ctx context.Context, component string) error {
	if c.lab.ctx.Err() != nil {
		return errStopped
	}
	if err := c.each(component, (*replica).Start); err != nil {
		return err
	}
	if _, active := c.replicasOf(APIServer)[0].Active(); !active {
		return nil
	}
	return c.each(component, func(r *replica) error {
		if _, active := r.Active(); !active {
			return r.Failure()
		}
		return r.waitReady(ctx)
	})
}

// Freeze sends a component SIGSTOP: its connections stay open, and it answers nothing.
func (c *Cluster) Freeze(component string) error { return c.each(component, (*replica).Freeze) }

// Thaw sends a component SIGCONT.
func (c *Cluster) Thaw(component string) error { return c.each(component, (*replica).Thaw) }

// Leader returns the replica of Proxy or Agent that the lease names, such as "proxy-1".
func (c *Cluster) Leader(ctx context.Context, component string) (string, error) {
	const prefix = "outrigger-"
	lease, err := c.Clientset.CoordinationV1().Leases(Namespace).Get(ctx, prefix+component, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading the lease of %s/%s: %w", c.Name, component, err)
	}
	leader, held := strings.CutPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), prefix)
	if !held {
		return "", fmt.Errorf("%s/%s has no leader", c.Name, component)
	}
	return leader, nil
}

// MetricsURLs returns where each replica of Proxy or Agent serves its metrics.
func (c *Cluster) MetricsURLs(component string) []string {
	var urls []string
	for _, r := range c.replicasOf(component) {
		if r.metrics != 0 {
			urls = append(urls, "http://"+r.metrics.address()+"/metrics")
		}
	}
	return urls
}

// ProfileURL returns where one replica of Proxy or Agent, such as "proxy-0", serves its profiles.
func (c *Cluster) ProfileURL(replica string) string {
	for _, r := range c.replicasOf(replica) {
		return "http://" + r.pprof.address() + "/debug/pprof"
	}
	return ""
}

// PIDs returns those of a component's processes that are alive.
func (c *Cluster) PIDs(component string) []int {
	var pids []int
	for _, r := range c.replicasOf(component) {
		if pid, alive := r.PID(); alive {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (c *Cluster) each(component string, f func(*replica) error) error {
	replicas := c.replicasOf(component)
	if len(replicas) == 0 {
		return fmt.Errorf("cluster %s has no component %q; it has %s", c.Name, component, strings.Join(c.componentNames(), ", "))
	}
	var errs []error
	for _, r := range replicas {
		errs = append(errs, f(r))
	}
	return errors.Join(errs...)
}

// replicasOf returns a component's processes, or the one replica of that name.
func (c *Cluster) replicasOf(name string) []*replica {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []*replica
	for component, replicas := range c.components {
		for _, r := range replicas {
			if component == name || r.name == name {
				found = append(found, r)
			}
		}
	}
	return found
}

func (c *Cluster) componentNames() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	names := slices.Collect(maps.Keys(c.components))
	for _, replicas := range c.components {
		for _, r := range replicas {
			names = append(names, r.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// run starts r as a process of a component, and waits until it is ready.
func (c *Cluster) run(ctx context.Context, component string, r *replica, binary string, args, env []string) (err error) {
	if r.Process, err = c.lab.launch(c.Name+"/"+r.name, binary, args, env); err != nil {
		return err
	}
	c.mu.Lock()
	c.components[component] = append(c.components[component], r)
	c.mu.Unlock()
	return r.waitReady(ctx)
}

// remove forgets a component, and returns its processes for the caller to stop.
func (c *Cluster) remove(component string) []*replica {
	c.mu.Lock()
	defer c.mu.Unlock()
	replicas := c.components[component]
	delete(c.components, component)
	return replicas
}

// removeReplica forgets one process of a component, and returns it for the caller to stop.
func (c *Cluster) removeReplica(component, name string) (removed []*replica) {
	removed = c.replicasOf(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.components[component] = slices.DeleteFunc(slices.Clone(c.components[component]), func(r *replica) bool { return r.name == name })
	return removed
}
