package follow

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/proxy/expose"
	"outrigger.dev/outrigger/proxy/follow/exposure"
)

// A load balancer that has only a name is looked up again at the first of these intervals, or after a failure at the second.
const lookupInterval, lookupRetry, lookupTimeout = 30 * time.Second, 5 * time.Second, 3 * time.Second

// exposedBy returns the Services that need an entry in the target for a pod.
func (o *Outpost) exposedBy(around *surroundings, pod *corev1.Pod) []*corev1.Service {
	return slices.DeleteFunc(slices.Clone(around.exposed), func(service *corev1.Service) bool {
		return !o.session.Member().NeedsEntries() || !copies.Selects(service, pod)
	})
}

func (o *Outpost) entryOf(service *corev1.Service) (*corev1.Service, *copies.Refusal) {
	t := o.terms()
	entry, withheld := exposure.EntryOf(service, exposure.EntryTerms{Marks: o.session.Labels, Forbidden: !t.allowPublishing, Cloud: t.cloud, PrivateNodes: t.privateNodes})
	if withheld != "" {
		return nil, copies.Refuse("%s can have no entry there: %s", describe(service), withheld)
	}
	return entry, nil
}

// vetEntry refuses a pod whose Service has no entry in the target, and would be denied one, as by a quota.
func (o *Outpost) vetEntry(ctx context.Context, s *site, service *corev1.Service) error {
	entry, refusal := o.entryOf(service)
	if refusal != nil {
		return refusal
	}
	ref, m := newMade(copies.Services, entry, service)
	if r, _ := s.record(ref); r.ours {
		return nil
	}
	existing, err := get(ctx, o.clientFor(ref), ref.Name)
	if err == nil && existing == nil {
		var marks copies.Marks
		if marks, err = o.marksFor(ctx, false); err == nil {
			marks.Implied = entry.Annotations
			_, err = o.clientFor(ref).Create(ctx, kinds[ref.Kind].copyOf(m.object, nil, marks, nil), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		}
	}
	if refusal := copies.RefusalOf(ref, client.IgnoreAlreadyExists(err)); refusal != nil {
		return copies.Refuse("%s can have no entry there: %s", describe(service), refusal)
	}
	return client.IgnoreAlreadyExists(err)
}

// withLanesOf returns an entry in which each lane that the target already has keeps its port.
func withLanesOf(existing *unstructured.Unstructured, m *made) (*unstructured.Unstructured, error) {
	var entry, there corev1.Service
	convert := runtime.DefaultUnstructuredConverter.FromUnstructured
	if err := errors.Join(convert(m.object.Object, &entry), convert(existing.Object, &there)); err != nil {
		return nil, err
	}
	exposure.KeepLanes(&entry, &there)
	_, kept := newMade(copies.Services, &entry, m.from)
	return kept.object, nil
}

// wantEntries adds an entry for each exposed Service that has a delegate. An offer alone gets none, as each can cost a load balancer.
func (o *Outpost) wantEntries(w *wants, around *surroundings, pods []*corev1.Pod) {
	users := map[*corev1.Service][]*corev1.Pod{}
	for _, pod := range pods {
		for _, service := range o.exposedBy(around, pod) {
			users[service] = append(users[service], pod)
		}
	}
	for service, pods := range users {
		entry, refusal := o.entryOf(service)
		if refusal != nil {
			w.remarks = append(w.remarks, remark{service, pods, expose.ReasonNotExposed, refusal.Error()})
			o.Exposer.Report(cache.MetaObjectToName(service), o.session.Node, expose.Entry{})
			continue
		}
		ref, m := newMade(copies.Services, entry, service)
		if u := (use{pods: pods, made: m, isEntry: true}); u.bound() || w.present[ref] != nil {
			w.uses[ref] = u
		}
	}
}

// readEntry notes in a record where an entry, as the target has stored it, is reached.
func readEntry(ctx context.Context, service *corev1.Service, stored *unstructured.Unstructured, r *record) error {
	var there corev1.Service
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &there); err != nil {
		return err
	}
	entry := &expose.Entry{OnNodes: there.Spec.Type == corev1.ServiceTypeNodePort, Lanes: map[string][]int32{}}
	for _, port := range service.Spec.Ports {
		entry.Lanes[port.Name] = exposure.LanesOf(&there, port)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, ingress := range there.Status.LoadBalancer.Ingress {
		if address, err := netip.ParseAddr(ingress.IP); err == nil {
			entry.Addresses = append(entry.Addresses, address)
			continue
		}
		// kube-proxy takes no names.
		found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", ingress.Hostname)
		if err != nil {
			r.reason, r.note, r.recheckAt = expose.ReasonNotExposed, fmt.Sprintf("the name of the entry's load balancer, %s, does not resolve yet", ingress.Hostname), time.Now().Add(lookupRetry)
			return nil // The addresses that were last reported stand meanwhile.
		}
		for _, address := range found {
			entry.Addresses = append(entry.Addresses, address.Unmap())
		}
		r.recheckAt = time.Now().Add(lookupInterval)
	}
	slices.SortFunc(entry.Addresses, netip.Addr.Compare)
	r.entry = entry
	return nil
}
