package v1alpha1

// Injection describes what an admission webhook adds to a pod for its own cluster's sake, such as
// a cloud's identity or a mesh's sidecar. In each name, a * matches any text.
type Injection struct {
	// Name is for people to read.
	Name string `json:"name"`
	// Containers are added by it. A pod with one of them has the injection.
	// +optional
	// +listType=atomic
	Containers []string `json:"containers,omitempty"`
	// Volumes are added by it, with their mounts. If it adds no containers, a pod with one of
	// them has the injection.
	// +optional
	// +listType=atomic
	Volumes []string `json:"volumes,omitempty"`
	// Env are the variables that it gives to the pod's own containers.
	// +optional
	// +listType=atomic
	Env []string `json:"env,omitempty"`
	// Marks are the keys of the labels and annotations that it sets.
	// +optional
	// +listType=atomic
	Marks []string `json:"marks,omitempty"`
	// ReplacedBy are volumes of other injections that do the same job.
	// +optional
	// +listType=atomic
	ReplacedBy []string `json:"replacedBy,omitempty"`
	// SourceOnly says that it cannot work in another cluster, so it is always left out.
	// +optional
	SourceOnly bool `json:"sourceOnly,omitempty"`
	// Identity says that a pod for which it is left out needs another identity.
	// +optional
	Identity bool `json:"identity,omitempty"`
}
