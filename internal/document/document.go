// Package document reads YAML and JSON as people save them.
package document

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// One returns, as JSON, the only document in data, or nil if there is none. It
// accepts a byte order mark, CRLF, and empty documents around the real one, and
// refuses a repeated key.
func One(data []byte) ([]byte, error) {
	decoded := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))
	reader := utilyaml.NewYAMLReader(bufio.NewReader(decoded))
	var found []byte
	for {
		raw, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			return nil, err
		}
		encoded, err := yaml.YAMLToJSONStrict(raw)
		switch {
		case err != nil:
			return nil, err
		case string(encoded) == "null":
		case found != nil:
			return nil, errors.New("it holds several documents, and only one can be used")
		default:
			found = encoded
		}
	}
}
