package document

import (
	"fmt"
	"os"

	"sigs.k8s.io/yaml"
)

// Tables returns the rows of a table that is built in, and those that an operator adds in a file unless the path is "".
func Tables[T any](name string, builtIn []byte, path string) (known, added T, _ error) {
	if err := yaml.UnmarshalStrict(builtIn, &known); err != nil || path == "" {
		return known, added, err
	}
	content, err := os.ReadFile(path)
	if err == nil {
		err = yaml.UnmarshalStrict(content, &added)
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w: write a list, as YAML or JSON", name, path, err)
	}
	return known, added, err
}
