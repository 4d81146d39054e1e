package fidelity

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestATargetThatAnswersIsNotSilent(t *testing.T) {
	f := fixture.Alone(t)
	f.Reinstall(lab.Values{"source": lab.Values{"extraArgs": []string{"--silence-timeout=1s"}}})
	pod := f.Submit("pod", fixture.OnlyIn(one), f.Spec("tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]"))
	f.AwaitRunningIn(pod, one)
	one.Gateways.Link.Throttle(true)
	defer one.Gateways.Link.Throttle(false)

	// This takes as long as it would have taken the first.
	heal := f.Cut(two)
	silent := f.VirtualNode(two)
	f.Await(f.Source, silent, "is tainted", func() error { return fixture.Contains(fmt.Sprint(silent.Spec.Taints), v1alpha1.UnreachableTaintKey) })
	heal()

	t.Log("Nor when its session has to start again")
	rewriteKubeconfig(f, one)
	f.AwaitReady(f.ClusterTarget(one), "Busy", "429")
	one.Gateways.Link.Throttle(false)
	f.AwaitReady(f.ClusterTarget(one), "Connected")
	if f.AwaitRunningIn(pod, one); pod.DeletionTimestamp != nil {
		t.Error("the pod was evicted")
	}
}

func rewriteKubeconfig(f *fixture.Fixture, target *lab.Cluster) {
	f.Helper()
	ref := f.ClusterTarget(target).Spec.KubeconfigSecret
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	f.Edit(f.Source, secret, func() { secret.Data["config"] = append(secret.Data["config"], "\n# rewritten\n"...) })
}

func TestAStreamLastsAsLongAsTheAccess(t *testing.T) {
	f := fixture.Alone(t)
	lines := make(chan string, 1)
	f.ServeKubelet(one, func(w http.ResponseWriter, r *http.Request) {
		for {
			select {
			case <-r.Context().Done():
				return
			case line := <-lines:
				fmt.Fprintln(w, line)
				w.(http.Flusher).Flush()
			}
		}
	})
	pod := f.Submit("pod", f.NeedsDevice())
	f.AwaitRunningIn(pod, one)
	ctx, cancel := context.WithTimeout(f.Ctx, 2*time.Minute)
	defer cancel()
	lines <- "before"
	stream, err := f.Source.Clientset.CoreV1().Pods(f.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true}).Stream(ctx)
	f.Must(err)
	defer stream.Close()
	log := bufio.NewScanner(stream)
	log.Scan()

	// Both start a new session.
	rewriteKubeconfig(f, one)
	one.Gateways.Link.Throttle(true)
	rewriteKubeconfig(f, one)
	f.AwaitReady(f.ClusterTarget(one), "Busy")
	one.Gateways.Link.Throttle(false)
	f.AwaitReady(f.ClusterTarget(one), "Connected")
	lines <- "after"
	if !log.Scan() || log.Text() != "after" {
		t.Fatalf("the stream gave %q: %v", log.Text(), log.Err())
	}

	f.Revoke(one)
	if log.Scan() || ctx.Err() != nil {
		t.Errorf("the stream outlasted the access: %q", log.Text())
	}
}

func TestTheWebhookOutlastsTheLease(t *testing.T) {
	f := fixture.Alone(t)
	f.Reinstall(lab.Values{"source": lab.Values{"replicas": 1}})
	scrape := func() string {
		request, err := http.NewRequestWithContext(f.Ctx, http.MethodGet, f.Source.MetricsURLs(lab.Proxy)[0], nil)
		f.Must(err)
		response, err := http.DefaultClient.Do(request)
		f.Must(err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		f.Must(err)
		return string(page)
	}
	started := regexp.MustCompile(`(?m)^process_start_time_seconds .*`)
	before := started.FindString(scrape())

	release := f.Source.Gateways.Proxy.HoldWrites(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/leases/"+names.Proxy) })
	defer release()
	f.Eventually("the proxy has stepped down", func() error {
		f.Must(f.Source.Client.Create(f.Ctx, f.Pod("trial"), client.DryRunAll))
		return fixture.Want(!strings.Contains(scrape(), "outrigger_target_ready{"), "it leads")
	})
	pod := f.Submit("pod", fixture.OnlyIn(one))
	release()
	f.AwaitRunningIn(pod, one)
	if after := started.FindString(scrape()); after != before || after == "" {
		t.Errorf("the process had %q, and has %q", before, after)
	}
}
