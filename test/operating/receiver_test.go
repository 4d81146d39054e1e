package operating

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"
)

// receiver serves OTLP over HTTP and gRPC for as long as the tests run.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	httpAddress, grpcAddress string

	mu sync.Mutex
	// spans holds, for each trace, "service/span".
	spans map[string]sets.Set[string]
}

func newReceiver() *receiver {
	r := &receiver{spans: map[string]sets.Set[string]{}}
	r.httpAddress = httptest.NewServer(r).Listener.Addr().String()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	r.grpcAddress = listener.Addr().String()
	server := grpc.NewServer()
	collector.RegisterTraceServiceServer(server, r)
	go func() { panic(server.Serve(listener)) }()
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var export collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(request.Body); err != nil || request.URL.Path != "/v1/traces" || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = r.Export(request.Context(), &export)
}

func (r *receiver) Export(_ context.Context, export *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, batch := range export.GetResourceSpans() {
		var service string
		for _, attribute := range batch.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range batch.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				id := hex.EncodeToString(span.GetTraceId())
				r.spans[id] = r.spans[id].Clone().Insert(service + "/" + span.GetName())
			}
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (r *receiver) of(trace string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sets.List(r.spans[trace])
}
