package apiclient

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	exactjson "sigs.k8s.io/json"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// ListChaperons decodes a list one item at a time, and lets keep cut each down or end the list.
// A Limit then applies to each item, as the list of a busy cluster has no useful bound.
func (c *Client) ListChaperons(ctx context.Context, namespace string, options metav1.ListOptions, keep func(*v1alpha1.PodChaperon) error) (*v1alpha1.PodChaperonList, error) {
	held := &tally{}
	body, err := c.rest.Get().Namespace(namespace).Resource(chaperons).VersionedParams(&options, metav1.ParameterCodec).Stream(context.WithValue(ctx, tallyKey{}, held))
	if err != nil {
		return nil, err
	}
	defer body.Close()
	list, stream := &v1alpha1.PodChaperonList{}, exactjson.NewDecoderCaseSensitivePreserveInts(body)
	return list, within(stream, '{', func() error {
		switch field, err := stream.Token(); {
		case err != nil:
			return err
		case field == "metadata":
			return stream.Decode(&list.ListMeta)
		case field != "items":
			return stream.Decode(&json.RawMessage{})
		}
		return within(stream, '[', func() error {
			var item v1alpha1.PodChaperon
			if err := stream.Decode(&item); err != nil {
				return err
			}
			*held = tally{}
			err := keep(&item)
			list.Items = append(list.Items, item)
			return err
		})
	})
}

// within calls next for each member of the object or array that comes next. A null has none.
func within(stream exactjson.Decoder, opening rune, next func() error) error {
	token, err := stream.Token()
	if err != nil || token == nil {
		return err
	}
	if fmt.Sprint(token) != string(opening) {
		return fmt.Errorf("the answer is not a list of chaperons: %q is missing", opening)
	}
	for stream.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err = stream.Token()
	return err
}
