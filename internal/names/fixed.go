package names

// The chart's objects. Each program's Deployment, ServiceAccount, ClusterRoleBinding and Lease
// have its name.
const (
	Proxy     = "outrigger-proxy"
	Agent     = "outrigger-agent"
	Scheduler = "outrigger-scheduler"

	// SourceRole is the ClusterRole and the ClusterRoleBinding of ClusterSources.
	SourceRole = "outrigger-source"

	WebhookConfiguration = "zz-outrigger"
	WebhookSecret        = "outrigger-webhook-tls"
)

// Every virtual node has this label, as do those of other projects.
const (
	NodeTypeLabel   = "type"
	NodeTypeVirtual = "virtual-kubelet"
)

// MetricsPath returns where a virtual node's resource metrics are, as all share one address.
func MetricsPath(node string) string {
	return "/metrics/resource/" + node
}

// SourceAccountPrefix and a source's ID name what `join` makes for it in a target.
const SourceAccountPrefix = "outrigger-source-"
