// Package tracing gives each pod one trace across both clusters. The pod carries its
// context, and spans are recorded once they are over, so no process holds any state.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/internal/version"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	header       = "traceparent"
	flushTimeout = 3 * time.Second
)

// tracer is nil while tracing is off. The global provider is left alone, or the
// libraries' own spans would drown ours.
var tracer trace.Tracer

// Setup turns tracing on if the standard variables name an OTLP endpoint, and returns a
// function that sends what is left. Call it before anything is traced.
func Setup(ctx context.Context, service string) (flush func(), err error) {
	endpoint := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	if endpoint == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return func() {}, nil
	}
	var exporter sdktrace.SpanExporter
	switch protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL")); protocol {
	case "", "http/protobuf":
		exporter, err = otlptracehttp.New(ctx)
	case "grpc":
		exporter, err = otlptracegrpc.New(ctx)
	default:
		err = fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: use http/protobuf or grpc", protocol)
	}
	if err != nil {
		return nil, err
	}
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version.Version)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { klog.ErrorS(err, "Cannot export traces") }))
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about))
	tracer = provider.Tracer("outrigger.dev/outrigger")
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		_ = provider.Shutdown(ctx) // The error handler has had the cause.
	}, nil
}

func contextOf(pod *metav1.ObjectMeta) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{header: pod.Annotations[v1alpha1.TraceAnnotation]})
}

// Admit records the first span of a pod's trace, and notes its context on the pod.
func Admit(pod *metav1.ObjectMeta, namespace string, since time.Time) {
	if tracer == nil {
		return
	}
	ctx, span := tracer.Start(contextOf(pod), "admit", trace.WithTimestamp(since), trace.WithAttributes(
		attribute.String("k8s.namespace.name", namespace), attribute.String("k8s.pod.name", cmp.Or(pod.Name, pod.GenerateName))))
	defer span.End()
	if span.SpanContext().IsSampled() {
		carrier := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, carrier)
		metav1.SetMetaDataAnnotation(pod, v1alpha1.TraceAnnotation, carrier[header])
	}
}

// Span is one step of a pod's way. Its fields but the name may be empty.
type Span struct {
	Name  string
	Since time.Time
	// Target is a virtual node.
	Target, Outcome string
}

// Record adds a span that ends now to the trace of a proxy pod or a delegate, if it has one.
func Record(pod *metav1.ObjectMeta, s Span) {
	if tracer == nil || pod.Annotations[v1alpha1.TraceAnnotation] == "" {
		return
	}
	_, span := tracer.Start(contextOf(pod), s.Name, trace.WithTimestamp(s.Since), trace.WithAttributes(
		attribute.String("k8s.namespace.name", pod.Namespace), attribute.String("k8s.pod.name", pod.Name),
		attribute.String("outrigger.target", s.Target), attribute.String("outrigger.outcome", s.Outcome)))
	span.End()
}
