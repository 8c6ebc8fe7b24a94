package proxy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes    = 4
	maxFrameSize = 1 << 30
)

// A frame is a request or a reply, with its size in front.
type frame []byte

func readFrame(r io.Reader) (frame, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxFrameSize {
		return nil, fmt.Errorf("a frame of %d bytes is not Kafka's protocol", size)
	}
	f := make(frame, sizeBytes+size)
	binary.BigEndian.PutUint32(f, size)
	_, err := io.ReadFull(r, f[sizeBytes:])
	return f, err
}

// Request is a request on its way to a broker.
type Request struct {
	// Key is the kind of request.
	Key kmsg.Key
	// Version is the version that the client chose for it.
	Version int16
	// Broker is the address that the client dialed.
	Broker string

	correlationID int32
	afterClientID []byte
}

func parseRequest(broker string, f frame) (Request, error) {
	header := kbin.Reader{Src: f[sizeBytes:]}
	r := Request{Broker: broker, Key: kmsg.Key(header.Int16()), Version: header.Int16(), correlationID: header.Int32()}
	header.NullableString()
	r.afterClientID = header.Src
	return r, header.Complete()
}

// Produces reports whether the request is a Produce for the topic with this ID.
func (r Request) Produces(topicID [16]byte) bool {
	return r.Key == kmsg.Produce && r.Mentions(topicID[:])
}

// Mentions reports whether the request's body has these bytes, such as a topic's name or ID.
func (r Request) Mentions(name []byte) bool { return bytes.Contains(r.afterClientID, name) }

// Decode parses the request. Its byte slices alias what the broker will get.
func (r Request) Decode() (kmsg.Request, error) {
	req := r.Key.Request()
	if req == nil {
		return nil, fmt.Errorf("unknown request key %d", r.Key)
	}
	req.SetVersion(r.Version)
	body := kbin.Reader{Src: r.afterClientID}
	if req.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	if err := req.ReadFrom(body.Src); err != nil {
		return nil, fmt.Errorf("decode %s v%d: %w", r.Key.Name(), r.Version, err)
	}
	return req, nil
}

func correlationID(reply frame) int32 {
	header := kbin.Reader{Src: reply[sizeBytes:]}
	return header.Int32()
}

func (r Request) rewriteReply(reply frame, edit func(kmsg.Response)) (frame, error) {
	resp := r.Key.Response()
	if resp == nil {
		return nil, fmt.Errorf("unknown request key %d", r.Key)
	}
	resp.SetVersion(r.Version)
	body := kbin.Reader{Src: reply[sizeBytes:]}
	body.Int32()
	// ApiVersions keeps the old header, so that any client can read it.
	if resp.IsFlexible() && r.Key != kmsg.ApiVersions {
		kmsg.SkipTags(&body)
	}
	if err := resp.ReadFrom(body.Src); err != nil {
		return nil, err
	}
	edit(resp)

	headerSize := len(reply) - len(body.Src)
	edited := resp.AppendTo(reply[:headerSize:headerSize])
	binary.BigEndian.PutUint32(edited, uint32(len(edited)-sizeBytes))
	return edited, nil
}
