// Package conformance tests what MQTT 3.1.1 and 5.0 demand of a server, as a client sees it.
//
// Each test names the statements that it covers, for each version, and runs for the versions that it names. A § stands for a
// rule that has no number. coverage_test.go accounts for all other numbered statements, and fails if one is missing.
//
//	go test ./internal/handler/mqtt/conformance               # one broker
//	go test ./internal/handler/mqtt/conformance -brokers 3    # each connection at the next broker
//	go test ./internal/handler/mqtt/conformance -mosquitto    # Mosquitto, which checks the tests
//
// mosquitto_test.go lists where Mosquitto differs. The tests share one server, each with its own client ids and topics. They
// show that a message did not come by sending a later one, so balsa's topic has one partition, which keeps all in order.
package conformance
