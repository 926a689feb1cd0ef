package config

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
)

const protocolMap = "\nlistener.security.protocol.map="

// wantListeners compares a file's listeners with a list of NAME BIND>ADVERTISED. A star marks the
// inter-broker listener, a hash a controller's, and HOST this machine's name.
func wantListeners(t *testing.T, want, file string) *Node {
	t.Helper()
	host, err := canonicalHost()
	require.NoError(t, err)
	node := load(t, file)
	var shown []string
	for _, l := range node.Listeners {
		mark := map[bool]string{true: "#"}[l.Controller] + map[bool]string{true: "*"}[l.Name == node.InterBrokerListener]
		shown = append(shown, fmt.Sprintf("%s%s %s>%s:%d", mark, l.Name, l.Bind, l.Host, l.Port))
	}
	assert.Equal(t, strings.ReplaceAll(want, ">HOST:", ">"+host+":"), strings.Join(shown, " "))
	assert.Equal(t, node.Broker, node.InterBrokerListener != "")
	return node
}

func TestFormListenerWithNoHost(t *testing.T) {
	wantListeners(t, "*PLAINTEXT :9092>HOST:9092", brokerOnly+"listeners=PLAINTEXT://:9092")
}

func TestFormEmptyAdvertisedHost(t *testing.T) {
	node := wantListeners(t, "*PLAINTEXT b4:9092>HOST:19092", brokerOnly+"advertised.listeners=PLAINTEXT://:19092")
	short, err := os.Hostname()
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(node.Listeners[0].Host, short))
}

func TestFormControllerOnAllInterfacesNotAdvertised(t *testing.T) {
	const wildcard = "listeners=CONTROLLER://0.0.0.0:9094"
	wantListeners(t, "#CONTROLLER 0.0.0.0:9094>c1:9093", controllerOnly+wildcard)
	wantListeners(t, "#CONTROLLER 0.0.0.0:9094>HOST:9094", controllerOnly+noVoters+servers+wildcard)
	wantListeners(t, "*PLAINTEXT 0.0.0.0:1>b:1 #CONTROLLER 0.0.0.0:9094>c1:9093",
		combined+wildcard+",PLAINTEXT://0.0.0.0:1\nadvertised.listeners=PLAINTEXT://b:1")
	refusals(t, map[string]string{
		brokerOnly + "listeners=PLAINTEXT://0.0.0.0:9092":         `^listeners .*cannot be told to dial 0.0.0.0`,
		brokerOnly + "advertised.listeners=PLAINTEXT://[::]:9092": `^advertised.listeners .*cannot be told to dial ::`,
	})
}

func TestFormControllerListenerAdvertisedOrNot(t *testing.T) {
	const advertised = combined + "advertised.listeners=PLAINTEXT://b:1"
	for file, controller := range map[string]string{advertised: "c1:9093", advertised + ",CONTROLLER://x:2": "x:2"} {
		node := wantListeners(t, "*PLAINTEXT b1:9092>b:1 #CONTROLLER c1:9093>"+controller, file)
		assert.Equal(t, []image.Endpoint{{Listener: "PLAINTEXT", Host: "b", Port: 1, SecurityProtocol: plaintext}},
			node.Endpoints(false), "clients' metadata is made of these")
	}
}

// The name is resolved when it is bound, so one that does not exist loads too.
func TestFormHostNameToBind(t *testing.T) {
	wantListeners(t, "*PLAINTEXT b1:9092>b1:9092 #CONTROLLER c1:9093>c1:9093", combined)
}

func TestFormAdvertisedAddressDiffersFromTheBoundOne(t *testing.T) {
	node := wantListeners(t, "*INSIDE :19092>b4:19092 OUTSIDE :9092>localhost:29092", brokerOnly+`listeners=INSIDE://:19092,OUTSIDE://:9092
advertised.listeners=INSIDE://b4:19092,OUTSIDE://localhost:29092
inter.broker.listener.name=INSIDE`+protocolMap+"INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT")
	assert.Equal(t, []image.Endpoint{
		{Listener: "INSIDE", Host: "b4", Port: 19092, SecurityProtocol: plaintext},
		{Listener: "OUTSIDE", Host: "localhost", Port: 29092, SecurityProtocol: plaintext},
	}, node.Endpoints(false))
}

func TestFormAdvertisedListenersOnly(t *testing.T) {
	wantListeners(t, "*PLAINTEXT :19092>b:19092", anonymous+"node.id=4\nadvertised.listeners=PLAINTEXT://b:19092")
}

func TestFormListenerNamesThatAreNoURLSchemes(t *testing.T) {
	wantListeners(t, "PLAINTEXT_HOST h:1>h:1 *TC-0 h:2>h:2", brokerOnly+"listeners=plaintext_host://h:1,TC-0://h:2\n"+
		"inter.broker.listener.name=tc-0"+protocolMap+"PLAINTEXT_HOST:PLAINTEXT, tc-0:plaintext,CONTROLLER:PLAINTEXT")
}

func TestFormListenerNameThatMisleads(t *testing.T) {
	wantListeners(t, "*SSL h:1>h:1",
		brokerOnly+"listeners=SSL://h:1\ninter.broker.listener.name=SSL"+protocolMap+"SSL:PLAINTEXT,CONTROLLER:PLAINTEXT")
	assert.Contains(t, refusal(t, combined+protocolMap+"PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"),
		`listener PLAINTEXT would use the mechanism "GSSAPI"`)
}

func TestFormNoProtocolMapOnAController(t *testing.T) {
	assert.Equal(t, plaintext, load(t, controllerOnly).Listeners[0].SecurityProtocol)
	assert.Contains(t, refusal(t, combined+"listeners=SSL://:1,CONTROLLER://:2\nsecurity.inter.broker.protocol=SSL"), "listener SSL uses TLS")
}

func TestFormMapEntriesForListenersThatDoNotExist(t *testing.T) {
	node := wantListeners(t, "#CONTROLLER :9093>c1:9093", controllerOnly+protocolMap+"CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL")
	assert.Empty(t, node.Warnings)
}

func TestFormInterBrokerListenerOnAPureController(t *testing.T) {
	node := wantListeners(t, "#CONTROLLER :9093>c1:9093", controllerOnly+"inter.broker.listener.name=NONE")
	assert.Equal(t, []string{"inter.broker.listener.name has no effect, because this node is no broker"}, node.Warnings)
}

func TestFormInterBrokerProtocolOrNeitherKey(t *testing.T) {
	const two = brokerOnly + "listeners=SSL://h:1,PLAINTEXT://h:2" + protocolMap + "SSL:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT\n"
	wantListeners(t, "SSL h:1>h:1 *PLAINTEXT h:2>h:2", two)
	wantListeners(t, "*SSL h:1>h:1 PLAINTEXT h:2>h:2", two+"security.inter.broker.protocol=SSL")
	refusals(t, map[string]string{
		combined + "security.inter.broker.protocol=SSL":       `would talk over "SSL"`,
		controllerOnly + "security.inter.broker.protocol=TLS": `one of PLAINTEXT, SSL`,
	})
}

func TestFormTwoListenersOnOnePort(t *testing.T) {
	for _, hosts := range [][2]string{{"", "c"}, {"127.0.0.1", "127.0.0.2"}, {"0.0.0.0", "[::1]"}} {
		assert.Contains(t, refusal(t, combined+"listeners=PLAINTEXT://"+hosts[0]+":1,CONTROLLER://"+hosts[1]+":1"),
			"PLAINTEXT and CONTROLLER are both on port 1")
	}
	wantListeners(t, "*PLAINTEXT 127.0.0.1:1>127.0.0.1:1 #CONTROLLER [::1]:1>c1:9093",
		combined+"listeners=PLAINTEXT://127.0.0.1:1,CONTROLLER://[::1]:1")
}

func TestIPv6WithOrWithoutBrackets(t *testing.T) {
	for _, host := range []string{"[::1]", "::1"} {
		wantListeners(t, "*PLAINTEXT [::1]:9092>::1:9092", brokerOnly+"listeners=PLAINTEXT://"+host+":9092")
	}
}

func TestControllerListenersAreInTheOrderOfTheirNames(t *testing.T) {
	wantListeners(t, "*PLAINTEXT h:3>h:3 #A h:2>c1:9093 #B h:1>h:1",
		combined+"listeners=B://h:1,A://h:2,PLAINTEXT://h:3\ncontroller.listener.names=a,b")
}

func TestListenersThatCannotBeRight(t *testing.T) {
	const advertised = "advertised.listeners="
	refusals(t, map[string]string{
		brokerOnly + "listeners=b4:9092":                       `NAME://HOST:PORT`,
		brokerOnly + "listeners=PLAINTEXT://:0":                `1 to 65535`,
		brokerOnly + "listeners=PLAINTEXT://:65536":            `1 to 65535`,
		brokerOnly + "listeners=PLAINTEXT://$HOST:9092":        `NAME://HOST:PORT`,
		brokerOnly + "listeners=PLAINTEXT://:1,plaintext://:2": `two listeners named PLAINTEXT`,
		brokerOnly + advertised + "OTHER://h:1":                `OTHER is not among listeners`,
		combined + advertised + "CONTROLLER://h:1":             `lacks PLAINTEXT`,

		combined + "controller.listener.names=":                                      `a controller must set it`,
		combined + "listeners=PLAINTEXT://:1":                                        `CONTROLLER is not among listeners`,
		combined + "listeners=CONTROLLER://:1":                                       `a broker or a worker needs a listener`,
		combined + "process.roles=controller":                                        `PLAINTEXT is not in .*only a controller`,
		combined + "process.roles=broker\nnode.id=4":                                 `CONTROLLER is in .*is no controller`,
		combined + "inter.broker.listener.name=CONTROLLER":                           `one of PLAINTEXT`,
		combined + keyInterBrokerListener + "=A\n" + keyInterBrokerProtocol + "=SSL": `both set`,
	})
}

func TestOnlyPlaintextIsServed(t *testing.T) {
	refusals(t, map[string]string{
		brokerOnly + "listeners=PLAINTEXT://:1,SSL://:2":                `listener SSL uses TLS, and has no key store`,
		brokerOnly + "listeners=INTERNAL://:1":                          `gives listener INTERNAL no protocol`,
		brokerOnly + protocolMap + "PLAINTEXT:PLAINTEXT,CONTROLLER:SSL": `listener CONTROLLER uses TLS, and has no key store`,
		combined + protocolMap + "PLAINTEXT:PLAINTEXT":                  `gives listener CONTROLLER no protocol`,
		combined + protocolMap + "PLAINTEXT:TLS":                        `NAME:PROTOCOL`,
		combined + protocolMap + "PLAINTEXT:SSL,PLAINTEXT:PLAINTEXT":    `both SSL and PLAINTEXT`,
	})
}
