package apiserver

import (
	"errors"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

var (
	// Scheme has every kind that has a type.
	Scheme = runtime.NewScheme()
	codecs = serializer.NewCodecFactory(Scheme)
	// kinds are all that a cluster serves.
	kinds = map[schema.GroupVersionResource]*kind{}
)

var clusterWide = sets.New("Namespace", "Node", "PersistentVolume", "StorageClass", "CSIDriver", "CSINode", "VolumeAttachment", "PriorityClass", "RuntimeClass",
	"DeviceClass", "ResourceSlice", "ClusterRole", "ClusterRoleBinding", "ClusterTarget", "ClusterPlacementPolicy", "ClusterSource", "ClusterSummary")

type kind struct {
	schema.GroupVersionKind
	resource schema.GroupVersionResource
}

func init() {
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(Scheme), v1alpha1.AddToScheme(Scheme), metav1.AddMetaToScheme(Scheme)))
	for gvk := range Scheme.AllKnownTypes() {
		if (gvk.Version == "v1" || gvk.Group == v1alpha1.GroupVersion.Group) && Scheme.Recognizes(gvk.GroupVersion().WithKind(gvk.Kind+"List")) {
			resource, _ := meta.UnsafeGuessKindToResource(gvk)
			kinds[resource] = &kind{gvk, resource}
		}
	}
	groups := podgroup.Plugins.Resource()
	kinds[groups] = &kind{groups.GroupVersion().WithKind("PodGroup"), groups}
}

func kindOf(object client.Object) *kind {
	gvk, err := apiutil.GVKForObject(object, Scheme)
	utilruntime.Must(err)
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return kinds[resource]
}

// isCustom reports whether the kind is served only as JSON.
func (k *kind) isCustom() bool {
	return k.Group == v1alpha1.GroupVersion.Group || !Scheme.Recognizes(k.GroupVersionKind)
}

func (k *kind) empty() client.Object {
	if object, err := Scheme.New(k.GroupVersionKind); err == nil {
		return object.(client.Object)
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.GroupVersionKind)
	return object
}

func (k *kind) emptyList() client.ObjectList {
	gvk := k.GroupVersion().WithKind(k.Kind + "List")
	list, err := Scheme.New(gvk)
	if err != nil {
		list = &unstructured.UnstructuredList{}
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list.(client.ObjectList)
}

var answers sync.Map

// discovered remembers what discover has said, as programs poll for kinds that are not there.
func discovered(path string) runtime.Object {
	known, found := answers.Load(path)
	if !found {
		known, _ = answers.LoadOrStore(path, discover(path))
	}
	answer, _ := known.(runtime.Object)
	return answer
}

// discover answers a path that names no resource, or returns nil.
func discover(path string) runtime.Object {
	groups, resources := &metav1.APIGroupList{}, &metav1.APIResourceList{}
	versions := sets.New[schema.GroupVersion]()
	for _, k := range kinds {
		version := k.GroupVersion()
		if path == "/api/"+version.String() || path == "/apis/"+version.String() {
			resources.GroupVersion = version.String()
			resources.APIResources = append(resources.APIResources, metav1.APIResource{Name: k.resource.Resource, Kind: k.Kind, Namespaced: !clusterWide.Has(k.Kind)})
		}
		if k.Group != "" && !versions.Has(version) {
			versions.Insert(version)
			only := metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: k.Version}
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: k.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only})
		}
	}
	switch {
	case path == "/api":
		return &metav1.APIVersions{Versions: []string{"v1"}}
	case path == "/apis":
		return groups
	case resources.APIResources != nil:
		return resources
	default:
		return nil
	}
}

// fieldsOf returns those that a selector can name.
func fieldsOf(object client.Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	if event, ok := object.(*corev1.Event); ok {
		set["type"], set["source"], set["involvedObject.kind"] = event.Type, event.Source.Component, event.InvolvedObject.Kind
	}
	return set
}

// copyStatus leaves alone a kind that has no status subresource.
func copyStatus(to, from client.Object) {
	switch to := to.(type) {
	case *v1alpha1.ClusterSummary, *v1alpha1.FleetSummary:
	case *unstructured.Unstructured:
		if to.Object["status"] = from.(*unstructured.Unstructured).Object["status"]; to.Object["status"] == nil {
			delete(to.Object, "status")
		}
	default:
		if status := reflect.ValueOf(to).Elem().FieldByName("Status"); status.IsValid() {
			status.Set(reflect.ValueOf(from).Elem().FieldByName("Status"))
		}
	}
}

func sameSpec(a, b client.Object) bool {
	if a, ok := a.(*unstructured.Unstructured); ok {
		return equality.Semantic.DeepEqual(a.Object["spec"], b.(*unstructured.Unstructured).Object["spec"])
	}
	spec := reflect.ValueOf(a).Elem().FieldByName("Spec")
	return !spec.IsValid() || equality.Semantic.DeepEqual(spec.Interface(), reflect.ValueOf(b).Elem().FieldByName("Spec").Interface())
}
