package realnode

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// hierarchy is a tree of cgroups. Version 1 has several, and version 2 has one, with no controllers named.
type hierarchy struct {
	controllers string
	// current is this process's cgroup, from the root of the tree.
	current string
}

func (h hierarchy) unified() bool { return h.controllers == "" }

func (h hierarchy) mountPoint() string {
	return filepath.Join(cgroupRoot, strings.TrimPrefix(h.controllers, "name="))
}

// dir returns the place for a new cgroup. In version 2, one that holds processes cannot give
// controllers to a child, so the new one is its sibling.
func (h hierarchy) dir(name string) string {
	if h.unified() {
		return filepath.Join(h.mountPoint(), filepath.Dir(h.current), name)
	}
	return filepath.Join(h.mountPoint(), h.current, name)
}

// cgroupHierarchies returns those of the version that is mounted at cgroupRoot.
func cgroupHierarchies() ([]hierarchy, error) {
	var root unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &root); err != nil {
		return nil, fmt.Errorf("%s: %w", cgroupRoot, err)
	}
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var found []hierarchy
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if h := (hierarchy{fields[1], fields[2]}); h.unified() == (root.Type == unix.CGROUP2_SUPER_MAGIC) {
			found = append(found, h)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no cgroups are mounted at %s", cgroupRoot)
	}
	return found, nil
}

// makeCgroups makes a cgroup in each hierarchy. Those of the containers will be inside, and go with it.
func makeCgroups() (name string, remove func() error, err error) {
	hierarchies, err := cgroupHierarchies()
	if err != nil {
		return "", nil, err
	}
	name = "outrigger-e2e-" + rand.Text()[:8]
	var made []string
	remove = func() (err error) {
		for _, dir := range made {
			err = errors.Join(err, removeCgroup(dir))
		}
		return err
	}
	for _, h := range hierarchies {
		if err := os.Mkdir(h.dir(name), 0o755); err != nil {
			return "", nil, errors.Join(err, remove())
		}
		made = append(made, h.dir(name))
	}
	return name, remove, nil
}

func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

// joinCgroups moves this process to the cgroups that its parent made.
func joinCgroups(name string) error {
	hierarchies, err := cgroupHierarchies()
	if err != nil {
		return err
	}
	for _, h := range hierarchies {
		dir := h.dir(name)
		// In version 1, a new cpuset is empty and takes no process.
		if slices.Contains(strings.Split(h.controllers, ","), "cpuset") {
			err = errors.Join(err, inherit(dir, "cpuset.cpus"), inherit(dir, "cpuset.mems"))
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0))
	}
	return err
}

func inherit(dir, file string) error {
	value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), file))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, file), value, 0)
}

// cgroupMounts show the namespace's own cgroups as the roots.
func cgroupMounts(hierarchies []hierarchy) []mount {
	if hierarchies[0].unified() {
		return []mount{{source: "cgroup2", target: cgroupRoot, kind: "cgroup2"}}
	}
	mounts := []mount{{source: "tmpfs", target: cgroupRoot, kind: "tmpfs", options: "mode=755"}}
	for _, h := range hierarchies {
		mounts = append(mounts, mount{source: "cgroup", target: h.mountPoint(), kind: "cgroup", options: h.controllers})
	}
	return mounts
}

// delegateControllers empties the root of a version 2 hierarchy, so that runc can give its
// controllers to containers.
func delegateControllers(hierarchies []hierarchy) error {
	if !hierarchies[0].unified() {
		return nil
	}
	procs := filepath.Join(cgroupRoot, "tests", "cgroup.procs")
	const self, parent = "0", "1"
	return errors.Join(os.Mkdir(filepath.Dir(procs), 0o755), os.WriteFile(procs, []byte(self), 0), os.WriteFile(procs, []byte(parent), 0))
}
