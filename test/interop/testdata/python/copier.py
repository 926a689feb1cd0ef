"""Copies the topic "originals" to "copies" in transactions, and aborts every third on purpose.

Its arguments are the bootstrap servers, and the id of its group and its transactions.
"""

import faulthandler
import itertools
import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition


def retrying(call, *args):
    for _ in range(100):
        try:
            return call(*args)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise
    raise TimeoutError(call)


def rewind(consumer):
    for stored in consumer.committed(consumer.assignment()):
        consumer.seek(TopicPartition(stored.topic, stored.partition, max(stored.offset, 0)))


def main(bootstrap, name):
    common = {"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 1000}
    # If the group's coordinator leaves the cluster during send_offsets_to_transaction, librdkafka looks for the next
    # only when another connection opens or closes (its issue 5511). Closing idle ones makes sure that one does.
    # It then needs a connection to ask on, which the refreshes keep from being closed at that same moment.
    unstuck = {"connections.max.idle.ms": 1000, "topic.metadata.refresh.interval.ms": 250}
    producer = Producer(common | unstuck | {"transactional.id": name})
    retrying(producer.init_transactions)
    consumer = Consumer(
        common
        | {"group.id": name, "group.instance.id": name, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    )
    consumer.subscribe(["originals"])
    for number in itertools.count(1):
        faulthandler.dump_traceback_later(30)  # names the call, should one hang
        messages = consumer.consume(1000, 0.1)
        if not messages:
            continue
        producer.begin_transaction()
        try:
            offsets = {}
            for message in messages:
                if message.error():
                    raise KafkaException(message.error())
                producer.produce("copies", message.value(), message.key(), partition=message.partition())
                offsets[message.partition()] = TopicPartition("originals", message.partition(), message.offset() + 1)
            retrying(producer.send_offsets_to_transaction, list(offsets.values()), consumer.consumer_group_metadata())
            if number % 3:
                retrying(producer.commit_transaction)
                continue
            producer.flush()
        except KafkaException as failure:
            if not failure.args[0].txn_requires_abort():
                raise
            print(failure, file=sys.stderr)
        retrying(producer.abort_transaction)
        rewind(consumer)


if __name__ == "__main__":
    main(*sys.argv[1:])
