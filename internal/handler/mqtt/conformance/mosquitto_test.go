package conformance

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	osuser "os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/balsa/balsa/internal/freeport"
)

// mosquittoDiffers has the tests that Mosquitto 2.0.11 is spared, by the reason. A name stands for its subtests too.
var mosquittoDiffers = map[string]string{
	// The specification leaves the choice.
	"takes longer client ids":                           "TestOverlongClientIDIsRefused",
	"has shared subscriptions":                          "TestSharedSubscriptionIsRefusedAsAnnounced",
	"grants a forbidden filter, and withholds messages": "TestRefusedFilterLeavesTheOthers",

	// It breaks the specification.
	"ignores reserved flags": `TestBadPacket/flags_of_PUBACK TestBadPacket/flags_of_PUBREC TestBadPacket/flags_of_PUBCOMP
		TestBadPacket/flags_of_PINGREQ TestBadPacket/DUP_at_QoS_0`,
	"ignores bytes too many":   "TestBadPacket/PINGREQ_with_a_body TestBadPacket/long_PUBREL TestBadPacket/padded_length",
	"takes a server's packets": "TestBadPacket/SUBACK TestBadPacket/PINGRESP",
	"takes any reason code":    "TestBadPacket/code_of_PUBACK TestBadPacket/code_of_PUBREC TestBadPacket/code_of_PUBREL TestBadPacket/code_of_PUBCOMP",
	"takes forbidden properties or options": `TestBadPacket/PUBLISH_with_a_subscription_identifier TestBadPacket/shared_and_not_local
		TestBadPacket/wildcard_in_the_response_topic TestBadConnect/authentication_data_with_no_method`,
	"takes text frames":                          "TestWebSocketTextFrameEndsTheConnection",
	"refuses the message, not the client":        "TestClientOverReceiveMaximumIsDropped",
	"overruns Receive Maximum":                   "TestServerKeepsToReceiveMaximum TestReceiveMaximumHoldsForResentAndRetainedMessages",
	"overruns Maximum Packet Size by a byte":     "TestMessageTooLargeForAClientCountsAsSent",
	"sends no more after a refused message":      "TestMessageThatTheClientRefusesIsNotResent",
	"lets a message expire after it has sent it": "TestExpiryDoesNotStopAQoS2Exchange",
	"loses the will, or holds it past its session": `TestWillIsPublishedAfterAnErrorOfTheClients TestWillIsPublishedWhenItsSessionIsTakenOver
		TestWillWaitsNoLongerThanItsSession/none TestWillWaitsNoLongerThanItsSession/cut_short TestBadPacket/second_CONNECT
		TestBadPacket/code_of_DISCONNECT`,
}

// mosquittoCodes has the tests in which it closes the connection, as it must, but with another reason code. Zero is for none.
var mosquittoCodes = map[byte]string{
	0: `TestBadConnect TestSilentClientIsDropped TestSecondConnectionTakesTheSessionOver TestBadPacket/AUTH TestBadPacket/CONNACK
		TestBadPacket/length_of_five_bytes TestBadPacket/short_PUBACK
		TestBadPacket/flags_of_AUTH TestBadPacket/flags_of_DISCONNECT TestBadPacket/flags_of_PUBREL TestBadPacket/repeated_property
		TestBadPacket/two_subscription_identifiers TestBadPacket/bad_content_type TestBadPacket/bad_response_topic
		TestBadPacket/bad_name_of_a_user_property TestBadPacket/bad_value_of_a_user_property`,
	0x81: `TestBadPacket/SUBSCRIBE_at_QoS_3 TestBadPacket/SUBSCRIBE_to_nothing TestBadPacket/UNSUBSCRIBE_from_nothing
		TestBadPacket/alias_zero TestBadPacket/retain_handling_3 TestBadPacket/subscription_identifier_zero`,
}

// forMosquitto finds a test in one of those tables, if Mosquitto is the server.
func forMosquitto[K comparable](table map[K]string, test string) (key K, found bool) {
	for key, names := range table {
		for name := range strings.FieldsSeq(names) {
			if *onMosquitto && strings.HasPrefix(test+"/", name+"/") {
				return key, true
			}
		}
	}
	return key, false
}

func startMosquitto(dir string, ports []freeport.Port) (stop func() error, err error) {
	binary, err := exec.LookPath("mosquitto")
	if err != nil {
		binary = "/usr/sbin/mosquitto"
	}
	me, err := osuser.Current()
	if err != nil {
		return nil, err
	}
	for name, text := range map[string]string{
		"users": user + ":" + password + "\n",
		"rules": "pattern deny " + locked + "#\npattern readwrite #\npattern readwrite $app/#\n",
		"config": fmt.Sprintf(`user %s
allow_anonymous true
password_file users
acl_file rules
log_dest file log
set_tcp_nodelay true
allow_duplicate_messages true
max_packet_size 1000000
max_queued_messages 100000
listener %d 127.0.0.1
listener %d 127.0.0.1
protocol websockets
socket_domain ipv4
`, me.Username, ports[0].Number, ports[1].Number),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	if out, err := exec.Command("mosquitto_passwd", "-U", filepath.Join(dir, "users")).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("mosquitto_passwd: %w: %s", err, out)
	}
	command := exec.Command(binary, "-c", "config")
	command.Dir, command.Stderr = dir, os.Stderr
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("-mosquitto needs Mosquitto: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	stop = func() error { return errors.Join(command.Process.Signal(os.Interrupt), <-exited) }
	server.tcp, server.websocket = []string{ports[0].Address()}, []string{ports[1].Address()}
	server.log = func() string {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		return string(log)
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", server.websocket[0])
		if err == nil {
			return stop, conn.Close()
		}
		if len(exited) > 0 || time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("mosquitto does not listen: %w\n%s", err, server.log()), stop())
		}
	}
}
