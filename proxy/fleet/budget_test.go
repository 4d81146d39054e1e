package fleet

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

type idleHandler struct{}

func (idleHandler) Open(context.Context, *Session) (cache.ResourceEventHandler, func(), error) {
	return cache.ResourceEventHandlerFuncs{}, func() {}, nil
}

func (idleHandler) Close(*Session) {}

// flood writes a beginning, and then a part over and over, with # for a serial number. It stops
// far past every limit, so that a client with none fails its test and not the machine.
func flood(w io.Writer, beginning, part string) {
	written, err := io.WriteString(w, beginning)
	for i := 0; err == nil && written < 128<<20; i++ {
		var n int
		n, err = io.WriteString(w, strings.ReplaceAll(part, "#", fmt.Sprint(i)))
		written += n
	}
}

func TestATargetThatSendsWithoutEnd(t *testing.T) {
	const summary, list, events = "/clustersummaries/", "list", "watch"
	text := strings.Repeat("x", 32<<10)
	object := `{"kind":"PodChaperon","apiVersion":"outrigger.dev/v1alpha1","metadata":{"name":"#","annotations":{"a":"` + text + `"}}}`
	sends := func(beginning, part string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { flood(w, beginning, part) }
	}
	for _, tc := range []struct {
		name, to string
		answer   func(http.ResponseWriter)
		want     string
	}{
		{"a body", summary, sends(`{"a":"`, text), "more than 2 MiB"},
		{"an error", summary, func(w http.ResponseWriter) { w.WriteHeader(http.StatusForbidden); flood(w, `{"a":"`, text) }, "more than 2 MiB"},
		{"a compressed body", summary, func(w http.ResponseWriter) {
			w.Header().Set("Content-Encoding", "gzip")
			compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			flood(compressed, `{"a":"`, text)
		}, "more than 2 MiB"},
		{"protobuf", summary, func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "application/vnd.kubernetes.protobuf")
			flood(w, "k8s\x00", text)
		}, "it is not JSON"},
		{"empty items", summary, sends(`{"status":{"pools":[`, strings.Repeat("{},", 1000)), "JSON values"},
		{"one event", events, sends(`{"type":"ADDED","object":{"a":"`, strings.Repeat(`}}\"`, 1000)), "more than 16 MiB"},
		{"new objects", events, sends("", `{"type":"MODIFIED","object":`+object+"}\n"), "more than 64 MiB"},
		{"a list", list, sends(`{"items":[`, object+","), "more than 64 MiB"},
		{"a list of one name", list, sends(`{"items":[`, strings.ReplaceAll(object, "#", "a")+","), "more than 64 MiB"},
		{"a list's metadata", list, sends(`{"metadata":{`, `"#":{"a":"`+text+`"},`), "more than 16 MiB"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			state := settled(t, func(w http.ResponseWriter, r *http.Request) {
				chaperons, watch := strings.HasSuffix(r.URL.Path, "/podchaperons"), r.URL.Query().Has("watch")
				switch {
				case strings.Contains(r.URL.Path, summary) && tc.to == summary, chaperons && watch && tc.to == events, chaperons && !watch:
					tc.answer(w)
				case chaperons:
					w.WriteHeader(http.StatusBadRequest) // As a server does that cannot stream a list.
				default:
					serveSummary(w, r)
				}
			})
			if p := state.Problem; p == nil || p.Reason != ReasonResponseTooLarge || !strings.Contains(p.Message, tc.want) || !state.FailingSince.IsZero() {
				t.Errorf("it has the problem %+v since %v, want %q and no silence", p, state.FailingSince, tc.want)
			}
		})
	}
}

func TestOnlyWhatIsKeptCounts(t *testing.T) {
	const kind = `"kind":"PodChaperon","apiVersion":"outrigger.dev/v1alpha1"`
	large := strings.Repeat("x", 512<<10)
	for name, answer := range map[string]func(w http.ResponseWriter, watch bool){
		"a list of more than 16 MiB": func(w http.ResponseWriter, watch bool) {
			if watch {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			fmt.Fprint(w, `{"kind":"PodChaperonList","items":[`)
			for i := range 40 {
				fmt.Fprintf(w, `{"metadata":{"name":"%d"},"spec":{"template":{"a":%q}}},`, i, large)
			}
			fmt.Fprint(w, `{"metadata":{"name":"last"}}],"metadata":{"resourceVersion":"1"}}`)
		},
		"objects that change and go": func(w http.ResponseWriter, _ bool) {
			for i := range 135 {
				fmt.Fprintf(w, `{"type":%q,"object":{%s,"metadata":{"name":"%d","annotations":{"a":%q}}}}`, []string{"ADDED", "MODIFIED", "DELETED"}[i%3], kind, i/3, large)
			}
			fmt.Fprintf(w, `{"type":"BOOKMARK","object":{%s,"metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}}`, kind)
		},
	} {
		state := settled(t, func(w http.ResponseWriter, r *http.Request) {
			if query := r.URL.Query(); strings.HasSuffix(r.URL.Path, "/podchaperons") && (query.Has("sendInitialEvents") || !query.Has("watch")) {
				answer(w, query.Has("watch"))
			} else {
				serveSummary(w, r)
			}
		})
		if state.Problem != nil {
			t.Errorf("%s: %v", name, state.Problem)
		}
	}
}

// serveSummary leaves a watch open and silent.
func serveSummary(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("watch") {
		<-r.Context().Done()
		return
	}
	fmt.Fprint(w, `{"kind":"ClusterSummary","apiVersion":"outrigger.dev/v1alpha1"}`)
}

// settled connects to a tenant's Target, and returns its state once the first attempt has ended.
func settled(t *testing.T, serve http.HandlerFunc) *State {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		serve(w, r)
	}))
	defer server.Close()
	fleet, states := New("source", nil), make(chan *State, 1)
	fleet.Handle(idleHandler{})
	fleet.Observe(func(_, after *State) {
		if after != nil && !after.Connecting() {
			select {
			case states <- after:
			default:
			}
		}
	})
	fleet.Set(t.Context(), Member{Node: "node", Namespace: "team"}, SelfAccess(&rest.Config{Host: server.URL}))
	defer fleet.Remove("node")
	select {
	case state := <-states:
		return state
	case <-time.After(2 * time.Minute):
		t.Fatal("it is still connecting")
		return nil
	}
}
