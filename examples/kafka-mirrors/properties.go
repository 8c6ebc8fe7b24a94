package main

import "github.com/clustermirror/clustermirror/mirror/properties"

// load reads a file once, and logs its warnings then: a pipe would be empty the second time,
// and so mean a connection with no protection. An empty path gives an empty file.
func (c *command) load(path string) (*properties.File, error) {
	if path == "" {
		return new(properties.File), nil
	}
	if file, done := c.files[path]; done {
		return file, nil
	}
	file, err := properties.Load(path, properties.WithLogger(c.logger()))
	if err != nil {
		return nil, err
	}
	if c.files == nil {
		c.files = make(map[string]*properties.File)
	}
	c.files[path] = file
	warnings := file.ClientWarnings
	if path == c.mirrorConfig {
		warnings = file.Warnings
	}
	for _, w := range warnings() {
		c.logger().Warn(w.Message, "file", w.File, "line", w.Line, "key", w.Key)
	}
	return file, nil
}
