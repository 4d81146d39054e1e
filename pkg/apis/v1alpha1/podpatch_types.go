package v1alpha1

import corev1 "k8s.io/api/core/v1"

// PodPatch is what a cluster needs of the pods that are sent to it.
type PodPatch struct {
	// Images moves images to another registry. The first entry that matches counts.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Images []ImageRewrite `json:"images,omitempty"`

	// Labels are set on the pod.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are set on the pod.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Annotations map[string]string `json:"annotations,omitempty"`

	// NodeSelector is added to the pod's own.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations are added to the pod's own.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// ImagePullSecrets, which the cluster must have, are added to the pod's own.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// ResourceNames says what the cluster calls some extended resources. Everything in
	// the source, this Target's pools and prices too, goes by the source's names.
	// +optional
	// +listType=map
	// +listMapKey=from
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, b.to == a.to) && !self.exists(b, b.from == a.to))",message="each name may be used once, as a from or as a to"
	ResourceNames []ResourceRename `json:"resourceNames,omitempty"`

	// RuntimeClassName replaces the pod's. An empty one removes it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	RuntimeClassName *string `json:"runtimeClassName,omitempty"`

	// PriorityClassName replaces the pod's. An empty one removes it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PriorityClassName *string `json:"priorityClassName,omitempty"`
}

// ResourceRename is the two names of one extended resource.
type ResourceRename struct {
	// From is the name that pods ask for, such as nvidia.com/gpu.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-_.A-Za-z0-9]*$`
	From corev1.ResourceName `json:"from"`

	// To is the name in that cluster.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-_.A-Za-z0-9]*$`
	To corev1.ResourceName `json:"to"`
}

// ImageRewrite replaces the beginning of an image's full name, in which nginx is
// docker.io/library/nginx.
type ImageRewrite struct {
	// From is a registry, or a path in one, such as docker.io.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	From string `json:"from"`

	// To takes its place.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	To string `json:"to"`
}
