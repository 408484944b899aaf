package runner

import (
	"os"

	"github.com/paddock-run/paddock/internal/host/driver"
)

// ListGenerations returns the names of the generations in a checkpoint's directory.
func ListGenerations(dir string) ([]string, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, file := range files {
		if driver.IsGeneration(file.Name()) {
			names = append(names, file.Name())
		}
	}
	return names, nil
}
