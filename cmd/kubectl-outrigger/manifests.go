package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"outrigger.dev/outrigger/plugin/cli"
)

// readManifests returns the objects in what --filename names, as kubectl reads it: files, directories, or - for standard input.
func readManifests(cmd *cobra.Command, paths []string) (objects []unstructured.Unstructured, _ error) {
	for _, path := range paths {
		for _, file := range filesAt(path) {
			more, err := readFile(cmd, file)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			objects = append(objects, more...)
		}
	}
	return objects, nil
}

func filesAt(path string) (files []string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return []string{path}
	}
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files
}

func readFile(cmd *cobra.Command, path string) ([]unstructured.Unstructured, error) {
	if path == "-" {
		return cli.ReadManifests(cmd.InOrStdin())
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return cli.ReadManifests(file)
}
