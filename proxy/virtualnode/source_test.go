package virtualnode

import "testing"

func TestProviderIDHasTheFormOfARealOne(t *testing.T) {
	for own, want := range map[string]string{
		"":                          "",
		"gce://project/zone/name":   "gce://null/null/{node}",
		"aws:///us-east-1a/i-01234": "aws:///null/{node}",
		"hcloud://1234":             "hcloud://{node}",
		"azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/pool/virtualMachines/0": "azure:///subscriptions/null/resourceGroups/null/providers/Microsoft.Compute/virtualMachines/{node}",
	} {
		if got := formOf(own); got != want {
			t.Errorf("%s: got %q, want %q", own, got, want)
		}
	}
}
