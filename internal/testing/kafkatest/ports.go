package kafkatest

import (
	"fmt"
	"math/rand/v2"
	"net"

	"go.uber.org/multierr"
)

// Ports come from below the ephemeral range, so that no outgoing connection
// takes one while its broker is down.
const (
	lowestPort  = 15000
	highestPort = 32000
)

// portClaims reserves TCP ports against other clusters, in any process, by
// holding the UDP ports of the same numbers.
type portClaims []net.PacketConn

// claim returns a free loopback address.
func (p *portClaims) claim() (addr string, err error) {
	for range 100 {
		addr = fmt.Sprintf("127.0.0.1:%d", lowestPort+rand.IntN(highestPort-lowestPort))
		if err = p.hold(addr); err == nil {
			return addr, nil
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

// hold claims one address, and fails if it is not free.
func (p *portClaims) hold(addr string) error {
	claim, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	*p = append(*p, claim)
	probe, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return probe.Close()
}

func (p portClaims) release() (err error) {
	for _, claim := range p {
		err = multierr.Append(err, claim.Close())
	}
	return err
}
