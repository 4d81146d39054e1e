package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/preview"
)

// Plan is the report of `plan`.
type Plan struct {
	Items []Planned `json:"items"`
	// CostPerHour leaves out the Unpriced pods, which would run at no known price.
	CostPerHour float64  `json:"costPerHour"`
	Unpriced    int      `json:"unpriced,omitempty"`
	Notes       []string `json:"notes,omitempty"`
}

// Planned is the pods of one object that would fare alike.
type Planned struct {
	Namespace string `json:"namespace"`
	// Object is a kind and a name.
	Object string `json:"object"`
	Pods   int    `json:"pods"`
	Starts Start  `json:"starts"`
	reason.Place
	// Because is the criterion that decided for the first of them, and Message says that, or why they would wait.
	Because reason.Criterion `json:"because,omitempty"`
	Message string           `json:"message"`
	// Provided is what the plan cannot tell, and has taken to be true.
	Provided string `json:"provided,omitempty"`
	// UsualTime is how long a new node takes there.
	UsualTime   *metav1.Duration `json:"usualTime,omitempty"`
	CostPerHour *float64         `json:"costPerHour,omitempty"`
	// Answers say why the first of them is not in each other place.
	Answers []reason.Answer `json:"answers,omitempty"`
}

// Start says when planned pods would start.
type Start string

// These are all that there are.
const (
	StartsNow          Start = "Now"
	StartsAfterScaleUp Start = "AfterScaleUp"
	StartsNowhere      Start = "Waits"
	StartsInSource     Start = "InSource"
)

// Plan says where the pods of some objects would go, beside those that exist. It writes nothing.
func (c *Cluster) Plan(ctx context.Context, objects []unstructured.Unstructured, namespace string) (*Plan, error) {
	objects = asApplied(objects, namespace)
	workloads, total := make([]workload, len(objects)), int64(0)
	for i := range objects {
		var err error
		if workloads[i], err = workloadOf(&objects[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", NameOf(&objects[i]), err)
		}
		total += workloads[i].size()
	}
	if total > maxPlanned {
		return nil, fmt.Errorf("it has over %d pods: plan fewer replicas", maxPlanned)
	}
	notes, err := c.validate(ctx, objects, workloads)
	if err != nil {
		return nil, err
	} else if total == 0 {
		return nil, errors.New("it would create no pod: it needs a Pod, or an object with a pod template and at least one replica")
	}
	p, err := c.newPlanner(ctx, objects)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Notes: append(notes, p.notes...)}
	for i := range objects {
		for number := range workloads[i].copies {
			if err := p.place(ctx, plan, &objects[i], &workloads[i], number); err != nil {
				return nil, fmt.Errorf("%s: %w", NameOf(&objects[i]), err)
			}
		}
	}
	return plan, nil
}

func (p *planner) place(ctx context.Context, plan *Plan, object *unstructured.Unstructured, w *workload, number int64) error {
	if w.size() == 0 {
		return nil
	}
	rehearsal, err := p.rehearsalIn(ctx, object.GetNamespace())
	if err != nil {
		return err
	}
	item := Planned{Namespace: object.GetNamespace(), Object: object.GetKind() + "/" + cmp.Or(object.GetName(), object.GetGenerateName()), Pods: 1}
	var members []*corev1.Pod
	for _, r := range w.roles {
		for range r.count {
			switch pod, err := p.podOf(&r.template, rehearsal.Namespace); {
			case err != nil:
				return err
			case pod == nil:
				plan.addLocal(item)
			case (w.grouped || pod.Labels[v1alpha1.GroupLabel] != "") && pod.Labels[v1alpha1.GroupLabel] != v1alpha1.NoGroup:
				members = append(members, pod)
			default:
				choice, why := rehearsal.Place([]*corev1.Pod{pod}, nil, p.now)
				plan.add(item, choice, why, pod)
			}
		}
	}
	if item.Pods = len(members); item.Pods > 0 {
		group := &placement.Group{Kind: object.GetKind(), Name: object.GetName(), ID: fmt.Sprint(item.Object, number), MinMember: item.Pods}
		choice, why := rehearsal.Place(members, group, p.now)
		plan.add(item, choice, why, members...)
	}
	return nil
}

func (p *Plan) addLocal(item Planned) {
	item.Starts, item.Message = StartsInSource, "it does not have the annotation "+v1alpha1.ElectAnnotation
	p.merge(item)
}

func (p *Plan) add(item Planned, choice *placement.Choice, why *reason.Explanation, pods ...*corev1.Pod) {
	if choice == nil {
		item.Starts, item.Message, item.Answers = StartsNowhere, why.Summary(), why.Answers
		p.merge(item)
		return
	}
	item.Starts, item.Place, item.Because, item.Message, item.CostPerHour = StartsNow, choice.Name, choice.Because, choice.Because.Advantage(), amountOf(choice.Cost)
	if !choice.Room {
		item.Starts, item.UsualTime = StartsAfterScaleUp, durationOf(choice.Usual)
	}
	if choice.Guessed {
		item.Provided = "there is such a pool"
	} else if slices.ContainsFunc(pods, preview.DependsOnPeers) {
		item.Provided = "its affinity and topology allow"
	}
	for _, answer := range why.Answers {
		if answer.Places = slices.DeleteFunc(answer.Places, func(place reason.Place) bool { return place == choice.Name }); len(answer.Places) > 0 {
			item.Answers = append(item.Answers, answer)
		}
	}
	if item.CostPerHour == nil {
		p.Unpriced += item.Pods
	} else {
		p.CostPerHour = placement.MoneyOf(p.CostPerHour + *item.CostPerHour).Float()
	}
	p.merge(item)
}

func (p *Plan) merge(item Planned) {
	i := slices.IndexFunc(p.Items, func(other Planned) bool {
		return other.Namespace == item.Namespace && other.Object == item.Object && other.Starts == item.Starts && other.Place == item.Place &&
			(other.CostPerHour == nil) == (item.CostPerHour == nil)
	})
	if i < 0 {
		p.Items = append(p.Items, item)
	} else if p.Items[i].Pods += item.Pods; item.CostPerHour != nil {
		*p.Items[i].CostPerHour = placement.MoneyOf(*p.Items[i].CostPerHour + *item.CostPerHour).Float()
	}
}

// Print implements Report.
func (p *Plan) Print(t *Terminal) {
	rows := [][]cell{row("OBJECT", "PODS", "TARGET", "STARTS", "PER HOUR", "WHY")}
	for _, item := range p.Items {
		starts := map[Start]string{StartsNow: "now", StartsAfterScaleUp: "after a scale-up", StartsNowhere: "waits", StartsInSource: "in the source"}[item.Starts]
		if item.UsualTime != nil {
			starts += ", in about " + duration.HumanDuration(item.UsualTime.Duration)
		}
		if item.Provided != "" {
			starts += ", if " + item.Provided
		}
		rows = append(rows, row(item.Object, strconv.Itoa(item.Pods), item.String(), starts, formatAmount(item.CostPerHour), item.Message))
	}
	t.table(rows)
	t.line()
	t.printf("%s", p.total())
	for _, item := range p.Items {
		if len(item.Answers) == 0 || item.Starts != StartsNowhere && t.Format != "wide" {
			continue
		}
		t.line()
		if item.Starts == StartsNowhere {
			t.printf("Why pods of %s would wait:", item.Object)
		} else {
			t.printf("Why pods of %s would go to %s, and not elsewhere:", item.Object, item.Place)
		}
		for _, answer := range item.Answers {
			for _, place := range answer.Places {
				t.printf("  %s: %s", place, answer.Reason)
			}
		}
	}
	printNotes(t, p.Notes)
}

func (p *Plan) total() string {
	switch priced := slices.ContainsFunc(p.Items, func(item Planned) bool { return item.CostPerHour != nil }); {
	case !priced && p.Unpriced == 0:
		return "No pod would start in a target."
	case !priced:
		return "Its cost is not known, as it would run where there is no price."
	case p.Unpriced > 0:
		return fmt.Sprintf("It would cost %s an hour, and more: there is no price for %d of its pods.", formatAmount(&p.CostPerHour), p.Unpriced)
	default:
		return fmt.Sprintf("It would cost %s an hour.", formatAmount(&p.CostPerHour))
	}
}
