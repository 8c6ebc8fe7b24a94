package kerberos

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/messages"
)

const (
	kdcTimeout = 3 * time.Second
	// maxReplyBytes is also the most that UDP carries. Windows limits a ticket with all its groups to 48,000 bytes.
	maxReplyBytes = 1 << 16
)

var errMalformed = errors.New("the KDC's reply is malformed")

type request interface{ Marshal() ([]byte, error) }

// ask tries a realm's KDCs in their order, first over TCP and then over UDP. A refusal comes back as a [messages.KRBError].
func (a *account) ask(ctx context.Context, realm string, r request) ([]byte, error) {
	encoded, err := r.Marshal()
	if err != nil {
		return nil, err
	}
	addresses := a.kdcs(ctx, realm)
	if len(addresses) == 0 {
		return nil, errors.New("no KDC is known for the realm: list one under [realms] in /etc/krb5.conf, or in the file that KRB5_CONFIG names")
	}
	var first error
	for _, network := range []string{"tcp", "udp"} {
		for _, address := range addresses {
			reply, err := send(ctx, network, address, encoded)
			if refusal := (messages.KRBError{}); err == nil && refusal.Unmarshal(reply) == nil {
				if err = refusal; refusal.ErrorCode != errorcode.KDC_ERR_SVC_UNAVAILABLE {
					return nil, err
				}
			}
			if err == nil {
				return reply, nil
			}
			first = cmp.Or(first, fmt.Errorf("no KDC answers, of %d: %s: %w", len(addresses), address, err))
		}
	}
	return nil, first
}

func (a *account) kdcs(ctx context.Context, realm string) (addresses []string) {
	if listed := a.realms.KDCs[realm]; len(listed) > 0 || !a.realms.FindKDCsInDNS {
		return listed
	}
	for _, network := range []string{"tcp", "udp"} {
		_, records, _ := net.DefaultResolver.LookupSRV(ctx, "kerberos", network, realm+".")
		for _, record := range records {
			addresses = append(addresses, net.JoinHostPort(record.Target, strconv.Itoa(int(record.Port))))
		}
		if len(addresses) > 0 {
			break
		}
	}
	return addresses
}

func send(ctx context.Context, network, address string, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, kdcTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	if network == "tcp" {
		request = append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)
	}
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	reply := make([]byte, maxReplyBytes)
	if network == "udp" {
		size, err := conn.Read(reply)
		return reply[:size], err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxReplyBytes {
		return nil, errors.New("it does not speak Kerberos")
	}
	_, err = io.ReadFull(conn, reply[:size])
	return reply[:size], err
}
