package resources

import (
	"math"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// longExponent matches quantities such as 1e2000000000, which take minutes to parse or to compare.
var longExponent = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)

const longestQuantity = 64

// Parse reads a quantity that no API server has checked. It returns 0 and false for one that is malformed or
// negative, and cuts a huge one to what Value, or for CPU MilliValue, can return.
func Parse(name corev1.ResourceName, text string) (quantity resource.Quantity, ok bool) {
	if len(text) > longestQuantity || longExponent.MatchString(text) {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.Sign() < 0 {
		return resource.Quantity{}, false
	}
	most := resource.NewQuantity(math.MaxInt64, resource.DecimalSI)
	if name == corev1.ResourceCPU {
		most.Set(math.MaxInt64 / 1000)
	}
	if quantity.Cmp(*most) > 0 {
		return *most, true
	}
	return quantity, true
}

// Text is a quantity in JSON, as a string or a number, that has not been parsed.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	*t = Text(strings.Trim(string(data), `"`))
	return nil
}

// Amount is 0 for a quantity that Parse refuses.
func (t Text) Amount(name corev1.ResourceName) int64 {
	quantity, _ := Parse(name, string(t))
	return AmountsOf(corev1.ResourceList{name: quantity})[name]
}
