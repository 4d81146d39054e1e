package names

// The chart's objects. Each program's Deployment, ServiceAccount, ClusterRoleBinding and Lease
// have its name.
const (
	Proxy     = "outrigger-proxy"
	Agent     = "outrigger-agent"
	Scheduler = "outrigger-scheduler"

	// SourceRole is the ClusterRole and the ClusterRoleBinding of ClusterSources.
	SourceRole = "outrigger-source"
)

// Webhook names the objects that the chart makes for a program's admission webhooks.
type Webhook struct {
	Configuration, Service, Secret string
}

// The webhooks of each side.
var (
	ProxyWebhook = Webhook{"zz-outrigger", "outrigger-webhook", "outrigger-webhook-tls"}
	AgentWebhook = Webhook{"outrigger-agent", "outrigger-agent", "outrigger-agent-tls"}
)

// The values of the label endpointslice.kubernetes.io/managed-by on each side's EndpointSlices.
const (
	ProxySlices = "proxy.outrigger.dev"
	AgentSlices = "agent.outrigger.dev"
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
