package fleet

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

const (
	noLeader    = "OutriggerHasNoLeader"
	notReady    = "OutriggerTargetNotReady"
	outOfStock  = "OutriggerOutOfStock"
	nowhereToGo = "OutriggerPodsHaveNowhereToGo"
	refusesPods = "OutriggerTargetRefusesPods"
)

type byReason = map[metrics.Reason]int

// TestAlerts checks the metrics of each scenario. With -promtool, it also checks which alerts they fire, minute by minute.
func TestAlerts(t *testing.T) {
	for name, scenario := range map[string]func(p *prometheus){
		"a backlog in a stock-out": func(p *prometheus) {
			p.allOutOfStock()
			p.source.submit(job{pods: 20, gpus: 2})
			p.isQuiet(15)
			p.wait(5)
			p.fires(40, outOfStock)
			p.counts(byReason{metrics.OutOfStock: 20})
			p.shows("outrigger_backlog_gpus", byReason{metrics.OutOfStock: 40})
			p.shows("outrigger_backlog_oldest_age_seconds", byReason{metrics.OutOfStock: 3600})
			p.changeLeader(outOfStock)
			p.fires(20, outOfStock)
			p.counts(byReason{metrics.OutOfStock: 20})
			p.targets[1].cloud.outOfStock = false
			p.wait(45)
			p.isQuiet(5)
			p.counts(nil)
		},
		"a pod that goes round pools that were never seen": func(p *prometheus) {
			p.declareNoPools()
			p.allOutOfStock()
			p.source.submit(job{pods: 1})
			p.wait(20)
			p.fires(40, outOfStock)
			p.changeLeader(outOfStock)
			p.fires(40, outOfStock)
			p.counts(byReason{metrics.OutOfStock: 1})
		},
		"orders that are never delivered": func(p *prometheus) {
			for _, t := range p.targets {
				t.cloud.neverDelivers = true
			}
			p.source.submit(job{pods: 1})
			p.isQuiet(40)
			p.wait(10)
			p.fires(60, outOfStock)
			p.counts(byReason{metrics.OutOfStock: 1})
		},
		"groups in a stock-out": func(p *prometheus) {
			p.allOutOfStock()
			p.source.train(job{pods: 2, gpus: 8, duration: time.Hour})
			p.wait(20)
			p.fires(60, outOfStock)
			p.counts(byReason{metrics.OutOfStock: 2})
		},
		"one scale-up after another, past a cloud that has no stock": func(p *prometheus) {
			p.targets[0].cloud.outOfStock, p.targets[1].cloud.max = true, 100
			for range 20 {
				p.source.submit(job{pods: 1, gpus: 8})
				p.isQuiet(2)
			}
			p.counts(byReason{metrics.ScaleUp: 1})
			p.targets[1].addNodes(2)
			p.targets[1].charge(2)
			p.isQuiet(1)
			p.source.submit(job{pods: 1})
			p.source.submit(job{pods: 1, only: "missing"})
			p.isQuiet(2)
			p.fillsDashboard()
		},
		"a fleet that is as large as it may be": func(p *prometheus) {
			p.withNodes(1)
			p.targets[0].cannotGrow()
			p.source.submit(job{pods: 10, gpus: 8})
			p.isQuiet(40)
			p.counts(byReason{metrics.Full: 8})
		},
		"a team at its own cap": func(p *prometheus) {
			p.withNodes(1)
			p.usePolicy("{strategy: Required, tiers: [{maxPods: 4}]}")
			p.source.submit(job{pods: 10})
			p.isQuiet(40)
			p.counts(byReason{metrics.Capped: 6})
		},
		"a team at the platform's cap": func(p *prometheus) {
			p.addTeams()
			p.limit("vision", ofVision+", maxResources: {nvidia.com/gpu: 4}")
			p.source.submit(job{pods: 10})
			p.isQuiet(30)
			p.counts(byReason{metrics.Capped: 6})
		},
		"pods that fit nowhere": func(p *prometheus) {
			p.declareNoPools()
			p.source.submit(job{pods: 1, only: "missing"})
			p.source.submit(job{pods: 4, gpus: 2 * gpusOnNode})
			p.source.remove(p.source.submit(job{pods: 3, gang: true})[0])
			p.isQuiet(60)
			p.counts(byReason{metrics.Unplaceable: 5, metrics.Members: 2})
		},
		"a pod that every target refuses": func(p *prometheus) {
			p.withNodes(1)
			for _, t := range p.targets {
				t.Admit = refuse
			}
			p.source.submit(job{pods: 1})
			p.isQuiet(60)
			p.counts(byReason{metrics.Refused: 1})
		},
		"a target that refuses what another takes": func(p *prometheus) {
			p.withNodes(1)
			p.usePolicy("{strategy: Required, tiers: [{}, {}]}")
			p.targets[0].Admit = refuse
			for range 8 {
				p.source.submit(job{pods: 1})
				p.wait(5)
			}
			p.fires(1, refusesPods)
			p.counts(nil)
		},
		"a target that refuses all, beside a team that every target refuses": func(p *prometheus) {
			p.addTeams()
			p.withNodes(1)
			p.usePolicy("{strategy: Required, tiers: [{}, {}]}")
			p.targets[0].Admit = refuse
			p.targets[1].Admit = func(pod *corev1.Pod) error {
				if pod.Namespace == strangers {
					return refuse(pod)
				}
				return nil
			}
			p.source.submit(job{pods: 1, namespace: strangers})
			for range 8 {
				p.source.submit(job{pods: 1})
				p.wait(5)
			}
			p.fires(1, refusesPods)
		},
		"every target is cordoned": func(p *prometheus) {
			for _, t := range p.targets {
				apiserver.Edit(p.source.Cluster, t.virtualNode(), func(node *corev1.Node) { node.Spec.Unschedulable = true })
			}
			p.isQuiet(1)
			p.source.submit(job{pods: 1})
			p.isQuiet(15)
			p.fires(10, nowhereToGo)
			p.counts(byReason{metrics.NoTarget: 1})
		},
		"a pod's only target is silent": func(p *prometheus) {
			p.targets[0].silent.Store(true)
			p.isQuiet(1)
			p.source.submit(job{pods: 1, only: p.targets[0].Name})
			p.wait(15)
			p.fires(10, notReady, nowhereToGo)
			p.counts(byReason{metrics.UnreachableTarget: 1})
		},
		"nobody leads": func(p *prometheus) {
			p.isQuiet(10)
			p.source.stopLeader()
			p.isQuiet(5)
			p.fires(5, noLeader)
			if last := p.scrapes[len(p.scrapes)-1].String(); strings.Contains(last, "outrigger_waiting_pods") {
				p.Errorf("it still shows %s", last)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var runs []*prometheus
			alone(t, 2, func(w *world) {
				runs = append(runs, &prometheus{world: w})
				scenario(runs[len(runs)-1])
			})
			for _, p := range runs {
				if *promtool != "" {
					p.evaluate(t)
				}
			}
		})
	}
}

func refuse(*corev1.Pod) error {
	return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("an admission webhook has denied it"))
}

func (w *world) declareNoPools() {
	for _, t := range w.targets {
		apiserver.Edit(w.source.Cluster, t.declared, func(target *v1alpha1.ClusterTarget) { target.Spec.ScaleUp.Pools = nil })
	}
	w.pass(time.Second)
}

func (t *target) virtualNode() *corev1.Node {
	node, _ := apiserver.Get(t.w.source.Cluster, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: names.VirtualNode("", t.Name)}})
	return node
}
