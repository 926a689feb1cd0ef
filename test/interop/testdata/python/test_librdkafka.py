"""librdkafka's admin client, through confluent-kafka."""

import os

import pytest
from confluent_kafka import ElectionType, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewPartitions,
    NewTopic,
    ResourceType,
)

TIMEOUT = 30


@pytest.fixture(scope="module")
def admin():
    return AdminClient({"bootstrap.servers": os.environ["BOOTSTRAP"]})


def result(futures):
    (future,) = futures.values()
    return future.result(TIMEOUT)


def refusal(futures):
    with pytest.raises(KafkaException) as raised:
        result(futures)
    return raised.value.args[0].code()


def partitions(admin, topic):
    return result(admin.describe_topics(TopicCollection([topic]))).partitions


def configs(admin, kind, name, source):
    entries = result(admin.describe_configs([ConfigResource(kind, name)]))
    return {key: entry.value for key, entry in entries.items() if ConfigSource(entry.source) == source}


def change(admin, kind, name, *changes):
    entries = [ConfigEntry(key, value, incremental_operation=AlterConfigOpType[op]) for op, key, value in changes]
    return admin.incremental_alter_configs([ConfigResource(kind, name, incremental_configs=entries)])


def test_cluster(admin):
    cluster = admin.describe_cluster(include_authorized_operations=True).result(TIMEOUT)
    assert cluster.cluster_id == os.environ["CLUSTER_ID"]
    assert cluster.controller.id in (4, 5, 6)
    assert {node.id: (node.host, node.port, node.rack) for node in cluster.nodes} == {
        4: ("127.0.0.1", 19004, "rack-4"),
        5: ("127.0.0.1", 19005, "rack-5"),
        6: ("127.0.0.1", 19006, None),
    }


def test_topics(admin, settle):
    topic = "librdkafka-orders"
    new = NewTopic(topic, 2, replica_assignment=[[5, 4], [6, 5]], config={"retention.ms": "600000"})
    result(admin.create_topics([new], validate_only=True))
    settle()
    assert topic not in admin.list_topics(timeout=TIMEOUT).topics

    result(admin.create_topics([new]))
    result(admin.create_partitions([NewPartitions(topic, 3, replica_assignment=[[4, 6]])]))
    settle()
    listed = admin.list_topics(timeout=TIMEOUT).topics[topic]
    assert {p.id: p.replicas for p in listed.partitions.values()} == {0: [5, 4], 1: [6, 5], 2: [4, 6]}
    described = {p.id: (p.leader.id, {node.id for node in p.isr}) for p in partitions(admin, topic)}
    assert described == {0: (5, {4, 5}), 1: (6, {5, 6}), 2: (4, {4, 6})}
    assert configs(admin, ResourceType.TOPIC, topic, ConfigSource.DYNAMIC_TOPIC_CONFIG) == {"retention.ms": "600000"}

    assert refusal(admin.create_topics([new])) == KafkaError.TOPIC_ALREADY_EXISTS
    assert refusal(admin.create_topics([NewTopic("librdkafka-wide", 1, 4)])) == KafkaError.INVALID_REPLICATION_FACTOR
    assert refusal(admin.create_topics([NewTopic("no spaces", 1, 1)])) == KafkaError.TOPIC_EXCEPTION
    assert refusal(admin.create_partitions([NewPartitions(topic, 2)])) == KafkaError.INVALID_PARTITIONS

    result(admin.delete_topics([topic]))
    settle()
    assert refusal(admin.delete_topics([topic])) == KafkaError.UNKNOWN_TOPIC_OR_PART
    assert refusal(admin.describe_topics(TopicCollection([topic]))) == KafkaError.UNKNOWN_TOPIC_OR_PART


@pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")
def test_topic_configs(admin, settle):
    topic = (ResourceType.TOPIC, "librdkafka-tuned")
    result(admin.create_topics([NewTopic("librdkafka-tuned", 1, 3)]))
    result(change(admin, *topic, ("SET", "retention.ms", "600000"), ("APPEND", "cleanup.policy", "compact")))
    settle()
    own = configs(admin, *topic, ConfigSource.DYNAMIC_TOPIC_CONFIG)
    assert own == {"retention.ms": "600000", "cleanup.policy": "delete,compact"}
    assert configs(admin, *topic, ConfigSource.STATIC_BROKER_CONFIG)["file.delete.delay.ms"] == "1000"
    assert configs(admin, *topic, ConfigSource.DEFAULT_CONFIG)["compression.type"] == "producer"

    result(admin.alter_configs([ConfigResource(*topic, set_config={"segment.ms": "3600000"})]))
    settle()
    assert configs(admin, *topic, ConfigSource.DYNAMIC_TOPIC_CONFIG) == {"segment.ms": "3600000"}

    assert refusal(change(admin, *topic, ("SET", "retention.ms", "soon"))) == KafkaError.INVALID_CONFIG
    unknown = ConfigResource(ResourceType.TOPIC, "unknown")
    assert refusal(admin.describe_configs([unknown])) == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_broker_configs(admin, settle):
    broker = (ResourceType.BROKER, "5")
    result(change(admin, *broker, ("SET", "message.max.bytes", "2000000")))
    settle()
    assert configs(admin, *broker, ConfigSource.DYNAMIC_BROKER_CONFIG) == {"message.max.bytes": "2000000"}
    static = configs(admin, *broker, ConfigSource.STATIC_BROKER_CONFIG)
    assert (static["broker.rack"], static["ssl.keystore.password"]) == ("rack-5", None)

    result(change(admin, *broker, ("DELETE", "message.max.bytes", None)))
    settle()
    assert configs(admin, *broker, ConfigSource.DYNAMIC_BROKER_CONFIG) == {}
    assert refusal(change(admin, *broker, ("SET", "node.id", "9"))) == KafkaError.INVALID_REQUEST


def test_elections(admin, settle):
    topic = "librdkafka-displaced"

    def elect():
        (error,) = admin.elect_leaders(ElectionType.PREFERRED, [TopicPartition(topic, 1)]).result(TIMEOUT).values()
        return error

    assert elect() is None
    settle()
    assert {p.id: p.leader.id for p in partitions(admin, topic)} == {0: 4, 1: 6, 2: 4}
    assert elect().code() == KafkaError.ELECTION_NOT_NEEDED
