package main

import (
	"testing"

	"github.com/clustermirror/clustermirror/fetch/pooltest"
)

func TestThePoolKeepsItsContract(t *testing.T) {
	t.Parallel()
	pooltest.Run(t, NewPool)
}
