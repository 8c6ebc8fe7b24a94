package main

import (
	"context"

	"github.com/clustermirror/clustermirror/mirror"
)

// host does --run. A signal ends ctx, and Run then hands its partitions over.
func host(ctx context.Context, c *command) error {
	logger := c.logger()
	m, _, err := c.newMirror(mirror.WithLogger(logger))
	if err != nil {
		return err
	}
	logger.Info("starting", "mirror", m.Name())
	if err := m.Run(ctx); err != nil {
		return err
	}
	logger.Info("stopped", "mirror", m.Name())
	return nil
}
