package fleet

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
)

func TestWhatAFailedGreetingMeans(t *testing.T) {
	outage := &Problem{Reason: ReasonUnreachable}
	for _, tc := range []struct {
		name, served string
		others       int
		before       *Problem
		want         string
	}{
		{"Kubernetes with no agent", "/version", http.StatusNotFound, nil, ReasonAgentMissing},
		{"a gateway whose cluster is gone", "/nothing", http.StatusNotFound, nil, ReasonUnreachable},
		{"a missing permission", "/readyz", http.StatusForbidden, outage, ReasonForbidden},
		{"an API server that is starting", "/nothing", http.StatusForbidden, outage, ReasonUnreachable},
	} {
		mux := http.NewServeMux()
		mux.HandleFunc(tc.served, func(http.ResponseWriter, *http.Request) {})
		mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(tc.others) })
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		clients, err := newClients(&rest.Config{Host: server.URL}, nil, targetLimits)
		if err != nil {
			t.Fatal(err)
		}
		session := &Session{fleet: New("", nil), target: &target{state: &State{Problem: tc.before}}, clients: clients}
		if got := problemOf(session.greet(t.Context(), &pulse{})); got.Reason != tc.want {
			t.Errorf("%s: got %+v, want %s", tc.name, got, tc.want)
		}
	}
}
