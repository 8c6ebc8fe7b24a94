package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/clustermirror/clustermirror/mirror"
)

// host does --run. A signal ends ctx, and Run then hands its partitions over.
func host(ctx context.Context, c *command) error {
	logger := c.logger()
	m, _, err := c.newMirror(mirror.WithLogger(logger))
	if err != nil {
		return err
	}
	if c.metricsAddr == "" {
		return c.runMirror(ctx, m, logger)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopServing, err := serve(c.metricsAddr, m, logger, cancel)
	if err != nil {
		return err
	}
	err = c.runMirror(ctx, m, logger)
	return errors.Join(err, stopServing())
}

func (c *command) runMirror(ctx context.Context, m *mirror.Mirror, logger *slog.Logger) error {
	logger.Info("starting", "mirror", m.Name())
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() { c.showCatchUp(ctx, m, logger) })
	err := m.Run(ctx)
	cancel()
	if showing.Wait(); err == nil {
		logger.Info("stopped", "mirror", m.Name())
	}
	return err
}
