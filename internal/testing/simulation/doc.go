// Package simulation runs the real mirror between two model clusters, under faults
// that a seed chooses, and checks the guarantees throughout. docs/contributing/simulation.md has the commands.
//
// A seed runs in a process of its own, built by package replayable. There one goroutine runs at
// a time and only gives way when it blocks, so the simulation's own state needs no locks.
package simulation
