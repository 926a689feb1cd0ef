"""Runs members of consumer groups, each on a thread, as processHost in groups_hosts_test.go describes.

Its arguments are the client, the bootstrap servers, the topic and the test's port.
"""

import socket
import sys
import threading
from contextlib import closing, suppress

import confluent_kafka
import kafka
import kafka.errors


class Librdkafka:
    def __init__(self, bootstrap, topic, group, way):
        settings = {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "reconnect.backoff.max.ms": 1000,
            "group.protocol": "consumer" if way == "consumer" else "classic",
        }
        if way != "consumer":
            settings["partition.assignment.strategy"] = "range" if way == "eager" else "cooperative-sticky"
            settings["session.timeout.ms"] = 15_000
            settings["heartbeat.interval.ms"] = 300
        self.topic = topic
        self.consumer = confluent_kafka.Consumer(settings)
        self.consumer.subscribe([topic])

    def poll(self):
        # A rebalance can happen within any call, so one that waits for a batch could return records of a partition
        # that has moved since. Hence one record at a time.
        message = self.consumer.poll(0.2)
        if message is None:
            return []
        if message.error():
            raise confluent_kafka.KafkaException(message.error())
        return [(message.partition(), message.offset(), message.value())]

    def commit(self, offsets):
        wanted = [confluent_kafka.TopicPartition(self.topic, p, offset) for p, offset in offsets.items()]
        try:
            answers = self.consumer.commit(offsets=wanted, asynchronous=False)
        except confluent_kafka.KafkaException as refused:
            print(refused, file=sys.stderr)
            return {}
        return {answer.partition: answer.offset for answer in answers if answer.error is None}


class KafkaPython:
    # This client does not try again when its request for metadata goes to a dead broker, be it Kafka or balsa. The
    # call that waits for the answer raises one of these, and it is for the caller to call again.
    UNREACHABLE = (kafka.errors.KafkaConnectionError, kafka.errors.NodeNotReadyError)

    def __init__(self, bootstrap, topic, group, way):
        assert way == "eager"
        self.topic = topic
        self.consumer = kafka.KafkaConsumer(
            topic,
            bootstrap_servers=bootstrap.split(","),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            reconnect_backoff_max_ms=1000,
            session_timeout_ms=15_000,
            heartbeat_interval_ms=300,
        )
        # If this client joins before it has the topic's metadata, it joins again when that comes. Should a poll
        # time out just then, it drops the result and stays without heartbeats for good.
        for _ in range(100):
            with suppress(*self.UNREACHABLE):
                if self.consumer.partitions_for_topic(topic):
                    return
        raise TimeoutError("no broker has described the topic")

    def poll(self):
        # It also starts over with any join that ends between two polls, so a poll has to outlast a rebalance.
        try:
            batches = self.consumer.poll(timeout_ms=3000).values()
        except self.UNREACHABLE as cause:
            print(repr(cause), file=sys.stderr)
            return []
        return [(record.partition, record.offset, record.value) for batch in batches for record in batch]

    def commit(self, offsets):
        wanted = {kafka.TopicPartition(self.topic, p): kafka.OffsetAndMetadata(o, "", -1) for p, o in offsets.items()}
        try:
            self.consumer.commit(wanted)
        except kafka.errors.KafkaError as refused:
            print(repr(refused), file=sys.stderr)
            return {}
        return offsets


def main(client_name, bootstrap, topic, port):
    new_client = {"librdkafka": Librdkafka, "kafka-python": KafkaPython}[client_name]
    connection = socket.create_connection(("127.0.0.1", int(port)))
    sending = threading.Lock()
    wanted = set()

    def report(*words):
        with sending:
            connection.sendall(" ".join(map(str, words)).encode() + b"\n")

    def consume(group, member, way):
        try:
            client = new_client(bootstrap, topic, group, way)
            with closing(client.consumer):
                while (group, member) in wanted:
                    offsets = {}
                    for partition, offset, value in client.poll():
                        report("read", group, member, partition, offset, value.decode())
                        offsets[partition] = offset + 1
                    if offsets:
                        for partition, offset in client.commit(offsets).items():
                            report("committed", group, member, partition, offset)
        except Exception as cause:
            report("failed", group, member, repr(cause))
            raise

    for line in connection.makefile():
        order, group, member, *way = line.split()
        if order == "leave":
            wanted.remove((group, member))
        else:
            wanted.add((group, member))
            threading.Thread(target=consume, args=(group, member, *way), daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
