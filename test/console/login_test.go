package console_test

import (
	"testing"

	"github.com/balsa/balsa/balsatest"
)

func TestAUserWithoutRightsIsToldSo(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	balsatest.New(t, balsatest.Config{Settings: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms":        "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.jaas.config":      `org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password="n" user_alice="a";`,
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "balsa.console.listener": address,
	}})
	b := newBrowser(t, "http://alice:a@"+address)
	b.await("User:alice", "No topics to show")
	b.open("overview", "needs the rights to describe the cluster")
	b.look("refused-overview")
	b.expectFailureOf("topic?name=wages")
	b.open("topic?name=wages", "User:alice lacks the right")
	b.look("refused-topic")
}
