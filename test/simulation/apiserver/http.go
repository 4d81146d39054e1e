package apiserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// longestDelay is the most that a request about a pod or a chaperon takes, so that such requests overtake each other.
// Others take no time: a caller may hold a mutex meanwhile, and virtual time stands still while anyone waits for one.
const longestDelay = 10 * time.Millisecond

var paths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// call is a request for a resource.
type call struct {
	*http.Request
	*request.RequestInfo
	kind *kind
	body []byte
}

// RoundTrip implements http.RoundTripper.
func (n *Network) RoundTrip(r *http.Request) (*http.Response, error) {
	info, err := paths.NewRequestInfo(r)
	c := &call{Request: r, RequestInfo: info, kind: kinds[schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}]}
	if err == nil && r.Body != nil {
		defer r.Body.Close()
		c.body, err = io.ReadAll(r.Body)
	}
	if err := cmp.Or(err, r.Context().Err()); err != nil {
		return nil, err
	}
	switch {
	case info.Path == "/version", info.Path == "/readyz":
		return asJSON(http.StatusOK, version.Info{GitVersion: "v1.37.0"})
	case !info.IsResourceRequest && discovered(info.Path) != nil:
		return asJSON(http.StatusOK, discovered(info.Path))
	case c.kind == nil:
		return failure(apierrors.NewNotFound(schema.GroupResource{}, info.Path))
	case info.Verb != "watch" && strings.HasPrefix(info.Resource, "pod"):
		time.Sleep(n.delay())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if r.Method != http.MethodGet && c.kind.Kind != "Lease" {
		n.writes++
	}
	if info.Verb == "watch" {
		return n.clusters[r.URL.Host].watch(c)
	}
	reply, err := n.clusters[r.URL.Host].serve(c)
	if err != nil {
		return failure(err)
	}
	format := c.format()
	encoded, err := runtime.Encode(format.Serializer, c.present(reply))
	return respond(http.StatusOK, format.MediaType, io.NopCloser(bytes.NewReader(encoded))), err
}

func (n *Network) delay() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Duration(n.random.Int64N(int64(longestDelay)))
}

func (c *Cluster) serve(r *call) (runtime.Object, error) {
	k := r.kind
	stored := c.objects[k][client.ObjectKey{Namespace: r.namespace(), Name: r.Name}]
	switch {
	case r.Verb == "list":
		return c.list(r)
	case r.Verb == "create" && r.Subresource == "":
		object, err := decode(r.body, k.empty())
		if err != nil {
			return nil, err
		}
		object.SetNamespace(r.namespace())
		return c.create(k, object, r.URL.Query().Has("dryRun"))
	case stored == nil:
		return nil, apierrors.NewNotFound(k.resource.GroupResource(), r.Name)
	case r.Verb == "get":
		return stored, nil
	case r.Subresource == "binding":
		binding, err := decode(r.body, &corev1.Binding{})
		if err != nil {
			return nil, err
		}
		return stored, c.bind(k, stored.(*corev1.Pod), binding)
	case r.Subresource == "eviction":
		eviction, err := decode(r.body, &policyv1.Eviction{})
		if err != nil {
			return nil, err
		}
		return stored, c.evict(k, stored.(*corev1.Pod), ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{}))
	case r.Verb == "update", r.Verb == "patch":
		edited, err := r.edited(stored)
		if err != nil {
			return nil, err
		}
		return c.update(k, stored, edited, r.Subresource == "status")
	case r.Verb == "delete":
		options, err := decode(r.body, &metav1.DeleteOptions{})
		must := ptr.Deref(options.Preconditions, metav1.Preconditions{})
		if err := cmp.Or(err, checkPreconditions(k, stored, ptr.Deref(must.UID, ""), ptr.Deref(must.ResourceVersion, ""))); err != nil {
			return nil, err
		}
		return c.remove(k, stored, options.GracePeriodSeconds), nil
	default:
		return nil, apierrors.NewMethodNotSupported(k.resource.GroupResource(), r.Verb+" "+r.Subresource)
	}
}

// namespace mends that the path of a Namespace reads as if that were in itself.
func (r *call) namespace() string {
	if clusterWide.Has(r.kind.Kind) {
		return ""
	}
	return r.Namespace
}

func (r *call) edited(stored client.Object) (_ client.Object, err error) {
	if r.Verb == "update" {
		return decode(r.body, r.kind.empty())
	}
	whole, _ := json.Marshal(stored) // API types always encode.
	switch types.PatchType(r.Header.Get("Content-Type")) {
	case types.MergePatchType:
		whole, err = jsonpatch.MergePatch(whole, r.body)
	case types.StrategicMergePatchType:
		whole, err = strategicpatch.StrategicMergePatch(whole, r.body, stored)
	default:
		var patch jsonpatch.Patch
		if patch, err = jsonpatch.DecodePatch(r.body); err == nil {
			whole, err = patch.Apply(whole)
		}
	}
	if err != nil {
		return nil, err
	}
	return decode(whole, r.kind.empty())
}

func (r *call) selector() (func(client.Object) bool, error) {
	byLabel, labelErr := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	return func(object client.Object) bool {
		return object != nil && (r.Namespace == "" || r.Namespace == object.GetNamespace()) &&
			byLabel.Matches(labels.Set(object.GetLabels())) && (byField.Empty() || byField.Matches(fieldsOf(object)))
	}, errors.Join(labelErr, fieldErr)
}

func (c *Cluster) list(r *call) (runtime.Object, error) {
	selects, err := r.selector()
	if err != nil {
		return nil, err
	}
	var items []runtime.Object
	for _, object := range c.objects[r.kind] {
		if selects(object) {
			items = append(items, r.present(object))
		}
	}
	list := r.kind.emptyList()
	if r.wantsMetadata() {
		list = &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "PartialObjectMetadataList"}}
	}
	list.SetResourceVersion(strconv.FormatUint(c.network.version, 10))
	return list, meta.SetList(list, items)
}

func (r *call) wantsMetadata() bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// present returns what the caller asked for of an object. It is a copy, as encoding writes to each Quantity.
func (r *call) present(reply runtime.Object) runtime.Object {
	object, single := reply.(client.Object)
	if !single {
		return reply
	}
	if !r.wantsMetadata() {
		return clone(object)
	}
	partial := meta.AsPartialObjectMetadata(object)
	partial.TypeMeta = metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "PartialObjectMetadata"}
	return partial
}

func (r *call) format() runtime.SerializerInfo {
	mediaType := runtime.ContentTypeJSON
	if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) && (r.wantsMetadata() || !r.kind.isCustom()) {
		mediaType = runtime.ContentTypeProtobuf
	}
	format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	return format
}

func decode[T runtime.Object](body []byte, into T) (T, error) {
	if bytes.HasPrefix(body, []byte("{")) {
		return into, json.Unmarshal(body, into)
	}
	return into, runtime.DecodeInto(codecs.UniversalDeserializer(), body, into)
}

func failure(err error) (*http.Response, error) {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewBadRequest(err.Error())
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return asJSON(int(status.Code), status)
}

func asJSON[T any](code int, reply T) (*http.Response, error) {
	encoded, err := json.Marshal(reply)
	return respond(code, runtime.ContentTypeJSON, io.NopCloser(bytes.NewReader(encoded))), err
}

func respond(code int, mediaType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {mediaType}}, Body: body}
}
