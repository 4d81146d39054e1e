package copies

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// RenewedAnnotation holds when the source last stood by the copy of a PodDisruptionBudget.
	RenewedAnnotation = "outrigger.dev/renewed"
	// BudgetRenewal is how often it does.
	BudgetRenewal = 2 * time.Minute
	// budgetLifetime outlasts a restart or an upgrade of the source, and not the 15 minutes for which EKS lets a drain wait.
	budgetLifetime = 10 * time.Minute
)

// Lapsed reports whether the source of a budget's copy has been away for so long that it must no longer hold up a drain.
func Lapsed(budget metav1.Object, now time.Time) bool {
	renewed, err := time.Parse(time.RFC3339, budget.GetAnnotations()[RenewedAnnotation])
	return err != nil || now.Sub(renewed) > budgetLifetime
}
