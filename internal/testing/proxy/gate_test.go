package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestAShutGateHoldsBytesUntilItOpens(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	echo, err := listen(func(_ context.Context, conn net.Conn) { _, _ = io.Copy(conn, conn) })
	check(err)
	defer echo.close()
	gate, err := StartGate(echo.addr())
	check(err)
	defer gate.Close()
	conn, err := net.Dial("tcp", gate.Addr())
	check(err)
	defer func() { _ = conn.Close() }()

	open, reply := gate.Shut(), make([]byte, 4)
	_, err = conn.Write([]byte("held"))
	check(errors.Join(err, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond))))
	if _, err := conn.Read(reply); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a shut gate gave %q and %v", reply, err)
	}
	open()
	check(conn.SetReadDeadline(time.Time{}))
	if _, err := io.ReadFull(conn, reply); err != nil || string(reply) != "held" {
		t.Errorf("the opened gate gave %q and %v", reply, err)
	}
}
