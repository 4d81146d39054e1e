package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/translate"
)

// GPUs is the report of `gpus`.
type GPUs struct {
	// Items are by model, and then by price.
	Items []GPUStock `json:"items"`
	Notes []string   `json:"notes,omitempty"`
}

// GPUStock is the GPUs of one model and one price in a target. One with no Target counts pods that wait in the source.
type GPUStock struct {
	// Model is "" if it is not known, or for pods that take any.
	Model    string              `json:"model,omitempty"`
	Resource corev1.ResourceName `json:"resource"`
	Target   string              `json:"target,omitempty"`
	// Pool is the nodeSelector of its price.
	Pool  string `json:"pool,omitempty"`
	Free  int64  `json:"free"`
	InUse int64  `json:"inUse"`
	// CanAdd is absent if no limit is known.
	CanAdd  *int64 `json:"canAdd,omitempty"`
	Awaited int64  `json:"awaited"`
	// PricePerHour is that of one GPU.
	PricePerHour *float64         `json:"pricePerHour,omitempty"`
	UsualTime    *metav1.Duration `json:"usualTime,omitempty"`
	LastStockOut *metav1.Time     `json:"lastStockOut,omitempty"`

	node  string
	stock placement.Stock
}

// GPUs lists what each target has, and can add.
func (c *Cluster) GPUs(ctx context.Context) (*GPUs, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	models, err := accelerators.Load("")
	return s.gpus(models, time.Now()), err
}

func (s *survey) gpus(models accelerators.Table, now time.Time) *GPUs {
	report := &GPUs{Items: []GPUStock{}, Notes: s.notes}
	for _, t := range s.targets {
		for _, stock := range placement.StockOf(new(t.state.ForPlacement()), t.Status.ScaleUps, now) {
			item := GPUStock{
				Model: stock.Model, Resource: stock.Resource, Target: t.String(), Pool: stock.PricedBy, Free: stock.Free, InUse: stock.InUse, CanAdd: stock.Addable,
				PricePerHour: amountOf(stock.Price), UsualTime: durationOf(stock.Usual), node: t.Node(), stock: stock,
			}
			if !stock.FailedAt.IsZero() {
				item.LastStockOut = new(metav1.NewTime(stock.FailedAt))
			}
			report.Items = append(report.Items, item)
		}
	}
	for _, t := range s.targets {
		for _, selector := range placement.UnmatchedPrices(new(t.state.ForPlacement())) {
			report.Notes = append(report.Notes, fmt.Sprintf("%s has a price for %s, which matches no known pool: declare the pool in spec.scaleUp.pools, or check the selector.", t, selector))
		}
	}
	slices.SortStableFunc(report.Items, func(a, b GPUStock) int {
		return cmp.Or(cmp.Compare(a.name(), b.name()), cmp.Compare(a.stock.Price, b.stock.Price), cmp.Compare(a.Target, b.Target))
	})
	for _, pod := range s.pods {
		if protocol.Pending(pod) {
			report.await(pod, models)
		}
	}
	return report
}

// await counts a pod where its candidate is, or else under the first model that it names.
func (g *GPUs) await(pod *corev1.Pod, models accelerators.Table) {
	template, err := translate.Template(pod)
	if err != nil {
		return
	}
	var place placement.Place
	if claim := protocol.ClaimOf(pod); claim != nil {
		place = claim.Place
	}
	kind := placement.DemandOf(pod, template, nil).NodeKind(place)
	if !names.IsGPU(kind.Resource) {
		return
	}
	i := slices.IndexFunc(g.Items, func(item GPUStock) bool { return item.node == place.Node && item.stock.Serves(kind) })
	if i < 0 {
		model, _ := models.Named(append(accelerators.Wanted(pod.Annotations[v1alpha1.AcceleratorsAnnotation]), "")[0])
		if i = slices.IndexFunc(g.Items, func(item GPUStock) bool {
			return item.Target == "" && item.Model == model && item.Resource == kind.Resource
		}); i < 0 {
			i, g.Items = len(g.Items), append(g.Items, GPUStock{Model: model, Resource: kind.Resource})
		}
	}
	g.Items[i].Awaited += kind.Amount
}

func (s *GPUStock) name() string {
	return cmp.Or(s.Model, string(s.Resource))
}

func amountOf(money placement.Money) *float64 {
	if money == placement.Unpriced {
		return nil
	}
	return new(money.Float())
}

func durationOf(d time.Duration) *metav1.Duration {
	if d == 0 {
		return nil
	}
	return &metav1.Duration{Duration: d}
}

func formatAmount(amount *float64) string {
	if amount == nil {
		return "-"
	}
	return placement.MoneyOf(*amount).String()
}

// Print implements Report.
func (g *GPUs) Print(t *Terminal) {
	defer printNotes(t, g.Notes)
	if len(g.Items) == 0 {
		_, _ = fmt.Fprintln(t.Err, "No target shows a GPU. Declare a pool that has never had a node in its target's spec.scaleUp.pools.")
		return
	}
	rows := [][]cell{row("MODEL", "TARGET", "FREE", "IN USE", "CAN ADD", "AWAITED", "PRICE", "USUAL TIME", "LAST STOCK-OUT", "POOL")}
	for _, s := range g.Items {
		free, inUse, canAdd, usual, stockOut := strconv.FormatInt(s.Free, 10), strconv.FormatInt(s.InUse, 10), "<unknown>", "-", "-"
		if s.Target == "" {
			free, inUse, canAdd = "-", "-", "-"
		} else if s.CanAdd != nil {
			canAdd = strconv.FormatInt(*s.CanAdd, 10)
		}
		if s.UsualTime != nil {
			usual = duration.HumanDuration(s.UsualTime.Duration)
		}
		if s.LastStockOut != nil {
			stockOut = duration.HumanDuration(time.Since(s.LastStockOut.Time)) + " ago"
		}
		rows = append(rows, row(s.name(), s.Target, free, inUse, canAdd, strconv.FormatInt(s.Awaited, 10), formatAmount(s.PricePerHour), usual, stockOut, cmp.Or(s.Pool, "-")))
	}
	t.table(rows)
}
