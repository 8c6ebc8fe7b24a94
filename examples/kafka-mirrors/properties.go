package main

import (
	"sync"

	"github.com/clustermirror/clustermirror/mirror/properties"
)

// loaded has the files that the program has read, by path. A pipe would be empty
// the second time, and an empty file means a connection with no protection.
var loaded sync.Map

// load reads a file once, and logs its warnings then. An empty path gives an empty file.
func (c *command) load(path string) (*properties.File, error) {
	if path == "" {
		return new(properties.File), nil
	}
	if file, done := loaded.Load(path); done {
		return file.(*properties.File), nil
	}
	file, err := properties.Load(path, properties.WithLogger(c.logger()))
	if err != nil {
		return nil, err
	}
	loaded.Store(path, file)
	warnings := file.ClientWarnings
	if path == c.mirrorConfig {
		warnings = file.Warnings
	}
	for _, w := range warnings() {
		c.logger().Warn(w.Message, "file", w.File, "line", w.Line, "key", w.Key)
	}
	return file, nil
}
