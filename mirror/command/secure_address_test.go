package command

import (
	"net"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	mirrortest.Must(t, "finding a port", err)
	mirrortest.Must(t, "freeing the port", listener.Close())
	return listener.Addr().String()
}
