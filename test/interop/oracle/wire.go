package oracle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	replyTimeout  = time.Minute
	maxReplyBytes = 64 << 20
)

// Address returns the first listener of a node in the properties files.
func Address(node int32) string { return fmt.Sprintf("127.0.0.1:%d", 19000+node) }

const (
	outsideAddress = "127.0.0.1:19014"
	securedAddress = "127.0.0.1:19024"
)

var (
	errClosed  = errors.New("the server closed the connection")
	errNoReply = errors.New("the server went on to the next request")
)

// connections sends requests exactly as they are given, which a real client would not.
type connections map[string]net.Conn

func (c connections) close() {
	for address := range c {
		c.drop(address)
	}
}

func (c connections) drop(address string) {
	_ = c[address].Close()
	delete(c, address)
}

// dial logs in if the address begins with USER@. The password is the user's name.
func (c connections) dial(address string) error {
	conn, err := net.DialTimeout("tcp", address[strings.Index(address, "@")+1:], replyTimeout)
	if err != nil {
		return err
	}
	c[address] = conn
	user, _, logsIn := strings.Cut(address, "@")
	if !logsIn {
		return nil
	}
	if _, err := ask[kmsg.Response](c, address, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}); err != nil {
		return err
	}
	response, err := ask[*kmsg.SASLAuthenticateResponse](c, address, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + user)})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// send returns the response to a step's request.
func (c connections) send(address string, step Step, timeout time.Duration) (kmsg.Response, error) {
	if c[address] == nil {
		if err := c.dial(address); err != nil {
			return nil, err
		}
	}
	frames := frame(step.Request, step.body, correlationID)
	if request, ok := step.Request.(*kmsg.ProduceRequest); ok && request.Acks == 0 { // the reply to another shows that it has none
		next := newest(apiVersions())
		frames = append(frames, frame(next.Request, next.body, nextCorrelationID)...)
	}
	reply, err := exchange(c[address], frames, timeout)
	if err != nil {
		c.drop(address)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return nil, errClosed
		}
		return nil, err
	}
	return decode(step.Request, reply)
}

const (
	correlationID     = 0x0ba15a
	nextCorrelationID = correlationID + 1
	clientID          = "oracle"
)

func frame(request kmsg.Request, body []byte, id uint32) []byte {
	out := make([]byte, 4)
	out = binary.BigEndian.AppendUint16(out, uint16(request.Key()))
	out = binary.BigEndian.AppendUint16(out, uint16(request.GetVersion()))
	out = binary.BigEndian.AppendUint32(out, id)
	out = append(binary.BigEndian.AppendUint16(out, uint16(len(clientID))), clientID...)
	if request.IsFlexible() {
		out = append(out, 0)
	}
	out = append(out, body...)
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	return out
}

func exchange(conn net.Conn, frame []byte, timeout time.Duration) ([]byte, error) {
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	var head struct{ Size, CorrelationID uint32 }
	if err := binary.Read(conn, binary.BigEndian, &head); err != nil {
		return nil, err
	}
	if head.CorrelationID == nextCorrelationID {
		return nil, errNoReply
	}
	if head.CorrelationID != correlationID || head.Size < 6 || head.Size > maxReplyBytes {
		return nil, fmt.Errorf("a reply begins with %+v", head)
	}
	reply := make([]byte, head.Size-4)
	_, err := io.ReadFull(conn, reply)
	return reply, err
}

func decode(request kmsg.Request, reply []byte) (kmsg.Response, error) {
	response := request.ResponseKind()
	switch key := kmsg.Key(request.Key()); {
	case key == kmsg.ApiVersions && reply[1] == 35: // UNSUPPORTED_VERSION comes in the oldest form
		response.SetVersion(0)
	case key != kmsg.ApiVersions && response.IsFlexible():
		reply = reply[1:] // the header's tagged fields, of which there are none
	}
	return response, response.ReadFrom(reply)
}

// ask sends a good request at its newest version.
func ask[R kmsg.Response](c connections, address string, request kmsg.Request) (R, error) {
	step := newest(request)
	response, err := c.send(address, step, replyTimeout)
	if err != nil {
		return *new(R), fmt.Errorf("%s at %s: %w", step.key().Name(), address, err)
	}
	return response.(R), nil
}

// SeesAllBrokers returns an error unless a broker answers, and lists all three as serving.
func SeesAllBrokers(node int32) error {
	c := connections{}
	defer c.close()
	cluster, err := ask[*kmsg.DescribeClusterResponse](c, Address(node), kmsg.NewPtrDescribeClusterRequest())
	if err == nil && len(cluster.Brokers) != 3 {
		err = fmt.Errorf("broker %d lists %d brokers", node, len(cluster.Brokers))
	}
	return err
}
