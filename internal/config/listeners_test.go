package config

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const protocolMap = "\nlistener.security.protocol.map="

func TestListenerForms(t *testing.T) {
	host, err := canonicalHost()
	require.NoError(t, err)
	short, err := os.Hostname()
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(host, short))

	// Each listener is NAME BIND>ADVERTISED. A star marks the inter-broker one, and a hash a controller's.
	for name, test := range map[string]struct{ file, want string }{
		"host names to bind, and nothing advertised": {combined,
			"*PLAINTEXT b1:9092>b1:9092 #CONTROLLER c1:9093>c1:9093"},
		"no host": {brokerOnly + "listeners=PLAINTEXT://:9092",
			"*PLAINTEXT :9092>" + host + ":9092"},
		"no advertised host": {brokerOnly + "advertised.listeners=PLAINTEXT://:19092",
			"*PLAINTEXT b4:9092>" + host + ":19092"},
		"IPv6": {brokerOnly + "listeners=PLAINTEXT://[::1]:9092",
			"*PLAINTEXT [::1]:9092>::1:9092"},
		"a controller on 0.0.0.0 is known by the voter list": {controllerOnly + "listeners=CONTROLLER://0.0.0.0:9094",
			"#CONTROLLER 0.0.0.0:9094>c1:9093"},
		"a controller without a voter list": {
			controllerOnly + "controller.quorum.voters=\ncontroller.quorum.bootstrap.servers=c:1",
			"#CONTROLLER :9093>" + host + ":9093"},
		"the controller listener advertised": {combined + "advertised.listeners=PLAINTEXT://localhost:29092,CONTROLLER://x:1",
			"*PLAINTEXT b1:9092>localhost:29092 #CONTROLLER c1:9093>x:1"},
		"advertised listeners only": {brokerOnly + "listeners=\nadvertised.listeners=PLAINTEXT://b:19092",
			"*PLAINTEXT :19092>b:19092"},
		"names that are no URL schemes, in any case": {
			brokerOnly + "listeners=plaintext_host://h:1,TC-0://h:2\ninter.broker.listener.name=tc-0" +
				protocolMap + "PLAINTEXT_HOST:PLAINTEXT, tc-0:plaintext,CONTROLLER:PLAINTEXT",
			"PLAINTEXT_HOST h:1>h:1 *TC-0 h:2>h:2"},
		"a name that misleads": {
			brokerOnly + "listeners=SSL://h:1\ninter.broker.listener.name=SSL" + protocolMap + "SSL:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"*SSL h:1>h:1"},
		"map entries for listeners that do not exist": {
			controllerOnly + protocolMap + "CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL", "#CONTROLLER :9093>c1:9093"},
		"an inter-broker listener on a controller": {controllerOnly + "inter.broker.listener.name=NONE",
			"#CONTROLLER :9093>c1:9093"},
		"the inter-broker protocol": {brokerOnly + "security.inter.broker.protocol=PLAINTEXT",
			"*PLAINTEXT b4:9092>b4:9092"},
		"controller listeners in the order of their names": {
			combined + "listeners=B://h:1,A://h:2,PLAINTEXT://h:3\ncontroller.listener.names=a,b",
			"*PLAINTEXT h:3>h:3 #A h:2>c1:9093 #B h:1>h:1"},
	} {
		t.Run(name, func(t *testing.T) {
			node := load(t, test.file)
			var shown []string
			for _, l := range node.Listeners {
				mark := map[bool]string{true: "#"}[l.Controller] + map[bool]string{true: "*"}[l.Name == node.InterBrokerListener]
				shown = append(shown, fmt.Sprintf("%s%s %s>%s:%d", mark, l.Name, l.Bind, l.Host, l.Port))
			}
			assert.Equal(t, test.want, strings.Join(shown, " "))
			assert.Equal(t, node.Broker, node.InterBrokerListener != "")
		})
	}
}

func TestListenersThatCannotBeRight(t *testing.T) {
	const advertised = "advertised.listeners="
	refusals(t, map[string]string{
		brokerOnly + "listeners=b4:9092":                       `NAME://HOST:PORT`,
		brokerOnly + "listeners=PLAINTEXT://:0":                `1 to 65535`,
		brokerOnly + "listeners=PLAINTEXT://:65536":            `1 to 65535`,
		brokerOnly + "listeners=PLAINTEXT://$HOST:9092":        `NAME://HOST:PORT`,
		brokerOnly + "listeners=PLAINTEXT://:1,plaintext://:2": `two listeners named PLAINTEXT`,
		combined + "listeners=PLAINTEXT://:1,CONTROLLER://c:1": `PLAINTEXT and CONTROLLER are both on port 1`,
		brokerOnly + "listeners=PLAINTEXT://0.0.0.0:9092":      `^listeners .*cannot be told to dial 0.0.0.0`,
		brokerOnly + advertised + "PLAINTEXT://[::]:9092":      `^advertised.listeners .*cannot be told to dial ::`,
		brokerOnly + advertised + "OTHER://h:1":                `OTHER is not among listeners`,
		combined + advertised + "CONTROLLER://h:1":             `lacks PLAINTEXT`,

		combined + "controller.listener.names=":                                    `a controller must set it`,
		combined + "listeners=PLAINTEXT://:1":                                      `CONTROLLER is not among listeners`,
		combined + "listeners=CONTROLLER://:1":                                     `a broker needs a listener`,
		combined + "process.roles=controller":                                      `PLAINTEXT is not in .*only a controller`,
		combined + "process.roles=broker\nnode.id=4":                               `CONTROLLER is in .*only a broker`,
		combined + "inter.broker.listener.name=CONTROLLER":                         `one of PLAINTEXT`,
		combined + "security.inter.broker.protocol=SSL":                            `would talk over "SSL"`,
		combined + keyInterBrokerListener + "=A\n" + keyInterBrokerProtocol + "=A": `both set`,
	})
}

func TestOnlyPlaintextIsServed(t *testing.T) {
	refusals(t, map[string]string{
		brokerOnly + "listeners=PLAINTEXT://:1,SSL://:2":                         `^listeners .*listener SSL uses SSL`,
		brokerOnly + "listeners=INTERNAL://:1":                                   `gives listener INTERNAL no protocol`,
		combined + protocolMap + "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT": `listener PLAINTEXT uses SASL_PLAINTEXT`,
		brokerOnly + protocolMap + "PLAINTEXT:PLAINTEXT,CONTROLLER:SSL":          `listener CONTROLLER uses SSL`,
		combined + protocolMap + "PLAINTEXT:PLAINTEXT":                           `gives listener CONTROLLER no protocol`,
		combined + protocolMap + "PLAINTEXT:TLS":                                 `NAME:PROTOCOL`,
		combined + protocolMap + "PLAINTEXT:SSL,PLAINTEXT:PLAINTEXT":             `both SSL and PLAINTEXT`,
	})
}
