package owners

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest/fake"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/proxy/placement/group"
)

var (
	key = group.Key{Namespace: "team", Kind: "Job", Name: "train"}
	job = group.Owner{Resource: batchv1.SchemeGroupVersion.WithResource("jobs"), Name: "train"}
)

// source is an API server that has one answer, and a Cache that reads from it.
type source struct {
	*testing.T
	cache *Cache

	mu           sync.Mutex
	code         int
	body         string
	reads, wakes int
}

func withSource(t *testing.T, test func(*source)) {
	synctest.Test(t, func(t *testing.T) {
		s := &source{T: t, code: http.StatusOK, body: "first"}
		s.cache = New(&fake.RESTClient{NegotiatedSerializer: scheme.Codecs.WithoutConversion(), Client: fake.CreateHTTPClient(s.serve)})
		s.cache.Observe(func(changed group.Key) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if changed == key {
				s.wakes++
			}
		})
		ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logr.Discard()))
		defer cancel()
		go func() { _ = s.cache.Start(ctx) }()
		test(s)
	})
}

func (s *source) serve(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reads++; request.URL.Path != "/apis/batch/v1/namespaces/team/jobs/train" {
		s.Errorf("it reads %s", request.URL.Path)
	}
	return &http.Response{StatusCode: s.code, Body: io.NopCloser(strings.NewReader(s.body))}, nil
}

func (s *source) answers(code int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.code, s.body = code, body
}

// expect also lets any read that it causes come to its end.
func (s *source) expect(members uint64, want string) {
	s.Helper()
	object, err := s.cache.Get(key, job, members)
	got := string(object)
	if errors.Is(err, ErrLoading) {
		got = "loading"
	} else if err != nil {
		got = "error"
	}
	if got != want {
		s.Errorf("got %q (%v), want %q", got, err, want)
	}
	synctest.Wait()
}

func (s *source) counts() (reads, wakes int) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads, s.wakes
}

func (s *source) expectCounts(reads, wakes int) {
	s.Helper()
	if gotReads, gotWakes := s.counts(); gotReads != reads || gotWakes != wakes {
		s.Errorf("%d reads woke the group %d times, want %d and %d", gotReads, gotWakes, reads, wakes)
	}
}

func TestAnOwnerIsReadOnceForEachSetOfMembers(t *testing.T) {
	withSource(t, func(s *source) {
		s.expect(1, "loading")
		s.expect(1, "first")
		s.expectCounts(1, 1)
		s.expect(2, "loading")
		s.expectCounts(2, 2)
		s.answers(http.StatusOK, "second")
		s.expect(3, "loading")
		s.expect(3, "second")
	})
}

func TestAnOldCopyServesWhileItIsReadAgain(t *testing.T) {
	withSource(t, func(s *source) {
		s.expect(1, "loading")
		time.Sleep(2 * refreshAfter)
		s.expect(1, "first")
		s.expectCounts(2, 1)
		s.answers(http.StatusOK, "second")
		time.Sleep(2 * refreshAfter)
		s.expect(1, "first")
		s.expect(1, "second")
		s.expectCounts(3, 2)
	})
}

func TestAMissingOwnerIsNoError(t *testing.T) {
	withSource(t, func(s *source) {
		s.answers(http.StatusNotFound, "404 page not found")
		s.expect(1, "loading")
		s.expect(1, "")
		s.expectCounts(1, 1)
	})
}

func TestWhatCannotBeANameIsNotRead(t *testing.T) {
	withSource(t, func(s *source) {
		for _, name := range []string{"", "..", "a/b"} {
			owner := group.Owner{Resource: job.Resource, Name: name}
			_, _ = s.cache.Get(key, owner, 1)
			if reads, _ := s.counts(); reads > 0 {
				s.Errorf("%q is read", name)
			}
			if object, err := s.cache.Get(key, owner, 1); object != nil || err != nil {
				s.Errorf("%q: got %q and %v", name, object, err)
			}
		}
	})
}

func TestAFailureIsToldAndPasses(t *testing.T) {
	withSource(t, func(s *source) {
		s.answers(http.StatusForbidden, "")
		s.expect(1, "loading")
		s.expect(1, "error")
		s.answers(http.StatusOK, "first")
		time.Sleep(10 * time.Second)
		if _, wakes := s.counts(); wakes < 2 {
			s.Error("the group is not woken")
		}
		_, _ = s.cache.Get(key, job, 1)
		synctest.Wait()
		s.expect(1, "first")
	})
}

func TestAFailedRefreshKeepsTheCopy(t *testing.T) {
	withSource(t, func(s *source) {
		s.expect(1, "loading")
		s.answers(http.StatusInternalServerError, "")
		time.Sleep(2 * refreshAfter)
		s.expect(1, "first")
		s.expect(1, "first")
	})
}

func TestAnOwnerThatNobodyAsksForIsNotReadForEver(t *testing.T) {
	withSource(t, func(s *source) {
		s.answers(http.StatusForbidden, "")
		s.expect(1, "loading")
		s.expect(2, "loading")
		time.Sleep(2 * retention)
		reads, wakes := s.counts()
		time.Sleep(retention)
		s.expectCounts(reads, wakes)
	})
}
