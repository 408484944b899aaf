package folder

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// StagePrefix begins the name of what a Publish that was killed leaves beside its target.
const StagePrefix = ".staged-"

// Publish has fill make a file or folder in another place, and then makes it appear whole, unless another has.
func Publish(target string, fill func(staged string) error) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	temp, err := os.MkdirTemp(filepath.Dir(target), StagePrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	staged := filepath.Join(temp, "content")
	if err := fill(staged); err != nil {
		return err
	} else if err := os.Rename(staged, target); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
