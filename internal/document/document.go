// Package document reads YAML and JSON as people save them.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	yamlstream "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"
)

// One returns the only document in data, or nil if there is none.
func One(data []byte) ([]byte, error) {
	switch all, err := All(data); {
	case err != nil, len(all) == 0:
		return nil, err
	case len(all) > 1:
		return nil, errors.New("it holds several documents, and only one can be used")
	default:
		return all[0], nil
	}
}

// All returns, as JSON, the documents in data that are not empty. It accepts a byte
// order mark and CRLF, and refuses a repeated key.
func All(data []byte) ([][]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	// The parser itself finds the documents. Splitting at "---" would silently drop
	// whatever follows the end of one in any other way.
	decoder := yamlstream.NewDecoder(bytes.NewReader(withMarkers(decoded)))
	decoder.SetStrict(true)
	var found [][]byte
	room := maxGrowth*len(data) + allowance
	for {
		var value any
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case value != nil:
			if room = roomAfter(value, room); room < 0 {
				return nil, fmt.Errorf("its aliases make it more than %d times as large", maxGrowth)
			}
			encoded, err := toJSON(value)
			if err != nil {
				return nil, err
			}
			found = append(found, encoded)
		}
	}
}

// withMarkers makes documents of JSON objects that follow one another, as kubectl prints them. It leaves other text as it is.
func withMarkers(text []byte) []byte {
	var objects [][]byte
	for stream := json.NewDecoder(bytes.NewReader(text)); ; {
		var object json.RawMessage
		if err := stream.Decode(&object); errors.Is(err, io.EOF) && len(objects) > 1 {
			return bytes.Join(objects, []byte("\n---\n"))
		} else if err != nil {
			return text
		}
		objects = append(objects, object)
	}
}

// An alias takes a few bytes, and its value is written out again for each.
const maxGrowth, allowance = 8, 64 << 10

// roomAfter returns how many of some bytes are left once a value is written out.
func roomAfter(value any, room int) int {
	switch value := value.(type) {
	case string:
		room -= len(value)
	case []any:
		for _, item := range value {
			room = roomAfter(item, room)
		}
	case map[any]any:
		for key, item := range value {
			room = roomAfter(item, roomAfter(key, room))
		}
	}
	return room - 1
}

// toJSON goes by way of YAML, to convert keys and numbers as kubectl does.
func toJSON(value any) ([]byte, error) {
	encoded, err := yamlstream.Marshal(value)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(encoded)
}
