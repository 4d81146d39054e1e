package workloads

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// live lists a cluster's pods that have not ended.
func (s *scene) live(cluster *lab.Cluster, options ...client.ListOption) []corev1.Pod {
	s.Helper()
	return slices.DeleteFunc(s.Pods(cluster, options...), func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

// awaitWhole waits until so many pods are Ready, all in one target, and there is no other. It returns that
// target, and the delegates in the order of their names.
func (s *scene) awaitWhole(size int, options ...client.ListOption) (home *lab.Cluster, delegates []corev1.Pod) {
	s.Helper()
	s.Eventually(fmt.Sprintf("%d pods run in one cluster", size), func() error {
		home, delegates = nil, nil
		for _, target := range s.Targets {
			if pods := s.live(target, options...); len(pods) > 0 {
				if home != nil {
					return fmt.Errorf("%s and %s both have some", home.Name, target.Name)
				}
				home, delegates = target, pods
			}
		}
		proxies := s.live(s.Source, options...)
		if len(proxies) != size || len(delegates) != size {
			return fmt.Errorf("the source has %d, and the targets %d", len(proxies), len(delegates))
		}
		for _, pod := range slices.Concat(proxies, delegates) {
			if !fixture.Ready(&pod) || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is not Ready: %s", pod.Name, fixture.Message(&pod))
			}
		}
		return nil
	})
	return home, delegates
}

// awaitWholeIn is awaitWhole, and ends the test if the pods run in another target.
func (s *scene) awaitWholeIn(target *lab.Cluster, size int, options ...client.ListOption) []corev1.Pod {
	s.Helper()
	home, delegates := s.awaitWhole(size, options...)
	if home != target {
		s.Fatalf("the pods run in %s, want %s", home.Name, target.Name)
	}
	return delegates
}

// awaitStopped waits until no target has any of some pods left.
func (s *scene) awaitStopped(options ...client.ListOption) {
	s.Helper()
	s.Eventually("the delegates have stopped", func() (err error) {
		for _, target := range s.Targets {
			left := len(s.live(target, options...))
			err = errors.Join(err, fixture.Want(left == 0, "%s has %d", target.Name, left))
		}
		return err
	})
}

// wantServiceFirst checks that a target had a Service by the time that it bound any of some delegates.
func (s *scene) wantServiceFirst(target *lab.Cluster, name string, delegates []corev1.Pod) {
	s.Helper()
	service := &corev1.Service{ObjectMeta: s.Meta(name)}
	s.Must(s.Reload(target, service))
	for _, pod := range delegates {
		if bound := podstatus.Condition(&pod.Status, corev1.PodScheduled).LastTransitionTime; bound.Before(&service.CreationTimestamp) {
			s.Errorf("%s bound %s at %s, and has had Service %s only since %s", target.Name, pod.Name, bound, name, service.CreationTimestamp)
		}
	}
	if len(s.live(target, client.MatchingLabels(service.Spec.Selector))) == 0 {
		s.Errorf("Service %s selects no pod in %s by %v", name, target.Name, service.Spec.Selector)
	}
}
