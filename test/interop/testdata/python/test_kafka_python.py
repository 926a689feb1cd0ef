"""kafka-python's admin client."""

import os
from contextlib import closing

import pytest
from kafka import errors
from kafka.admin import AlterConfigOp, ConfigResource, KafkaAdminClient

PREFERRED_ELECTION = 0


@pytest.fixture(scope="module")
def admin():
    with closing(KafkaAdminClient(bootstrap_servers=os.environ["BOOTSTRAP"])) as client:
        yield client


def partitions(admin, topic, field):
    (described,) = admin.describe_topics([topic])
    return {p["partition_index"]: p[field] for p in described["partitions"]}


def configs(admin, kind, name, config_filter="modified"):
    entries = admin.describe_configs([ConfigResource(kind, name)], config_filter=config_filter)[kind][name]
    return {key: entry["value"] for key, entry in entries.items()}


def change(admin, kind, name, changes, **options):
    return admin.alter_configs([ConfigResource(kind, name, changes)], **options)[kind][name]


def test_cluster(admin):
    cluster = admin.describe_cluster()
    assert cluster["cluster_id"] == os.environ["CLUSTER_ID"]
    assert cluster["controller_id"] in (4, 5, 6)
    assert {b["broker_id"]: (b["host"], b["port"], b["rack"]) for b in cluster["brokers"]} == {
        4: ("127.0.0.1", 19004, "rack-4"),
        5: ("127.0.0.1", 19005, "rack-5"),
        6: ("127.0.0.1", 19006, None),
    }


def test_quorum(admin):
    (quorum,) = admin.describe_metadata_quorum()["topics"][0]["partitions"]
    assert quorum["error"] is None
    assert quorum["leader_id"] in (1, 2, 3)
    assert {voter["replica_id"] for voter in quorum["current_voters"]} == {1, 2, 3}
    assert {observer["replica_id"] for observer in quorum["observers"]} == {4, 5, 6}


def test_features(admin):
    assert admin.describe_features()["metadata.version"]["finalized"] == (33, 33)
    assert admin.update_features({"metadata.version": 33}) == {"metadata.version": "OK"}
    with pytest.raises(errors.InvalidUpdateVersionError):
        admin.update_features({"metadata.version": 999})


def test_topics(admin, settle):
    topic = "kafka-python-orders"
    new = {topic: {"num_partitions": 1, "replication_factor": 2, "configs": {"retention.ms": "600000"}}}
    admin.create_topics(new, validate_only=True)
    settle()
    assert topic not in admin.list_topics()

    admin.create_topics(new, wait_for_metadata=True)
    admin.create_partitions({topic: {"count": 3, "assignments": [[6, 5], [4, 6]]}})
    settle()
    assert topic in admin.list_topics()
    replicas = partitions(admin, topic, "replica_nodes")
    assert (len(replicas[0]), replicas[1], replicas[2]) == (2, [6, 5], [4, 6])
    assert partitions(admin, topic, "leader_id") == {0: replicas[0][0], 1: 6, 2: 4}
    assert configs(admin, "topic", topic) == {"retention.ms": "600000"}

    first = admin.describe_topic_partitions([topic], response_partition_limit=2)
    last = admin.describe_topic_partitions([topic], cursor=first["next_cursor"])
    pages = [[p["partition_index"] for p in page["topics"][0]["partitions"]] for page in (first, last)]
    assert (pages, last["next_cursor"]) == ([[0, 1], [2]], None)

    with pytest.raises(errors.TopicAlreadyExistsError):
        admin.create_topics(new)
    with pytest.raises(errors.InvalidReplicationFactorError):
        admin.create_topics({"kafka-python-wide": {"num_partitions": 1, "replication_factor": 4}})
    with pytest.raises(errors.InvalidPartitionsError):
        admin.create_partitions({topic: 2})

    admin.delete_topics([topic])
    settle()
    assert topic not in admin.list_topics()
    with pytest.raises(errors.UnknownTopicOrPartitionError):
        admin.delete_topics([topic])


def test_topics_without_counts(admin, settle):
    """The client allows these only if it takes the broker, by its APIs, for Kafka 2.4 or later."""
    admin.create_topics(["kafka-python-plain"])
    admin.create_topics({"kafka-python-placed": {"assignments": {0: [5, 4], 1: [6, 5]}}})
    settle()
    assert list(partitions(admin, "kafka-python-plain", "leader_id")) == [0]
    assert partitions(admin, "kafka-python-placed", "replica_nodes") == {0: [5, 4], 1: [6, 5]}


def test_topic_configs(admin, settle):
    name = "kafka-python-tuned"
    admin.create_topics({name: {"num_partitions": 1, "replication_factor": 3}})
    settle()
    changes = {"retention.ms": "600000", "cleanup.policy": (AlterConfigOp.APPEND, "compact")}
    assert change(admin, "topic", name, changes) == "OK"
    settle()
    assert configs(admin, "topic", name) == {"retention.ms": "600000", "cleanup.policy": "delete,compact"}
    assert configs(admin, "topic", name, "static")["file.delete.delay.ms"] == "1000"
    assert name in admin.list_config_resources(["topic"])["topic"]

    # With AlterConfigs, the client sends again what it finds to be set.
    assert change(admin, "topic", name, {"retention.ms": "700000"}, incremental=False) == "OK"
    settle()
    assert configs(admin, "topic", name) == {"retention.ms": "700000", "cleanup.policy": "delete,compact"}
    assert "InvalidConfigurationError" in change(admin, "topic", name, {"retention.ms": "soon"})

    assert admin.reset_configs([ConfigResource("topic", name, {})]) == {"topic": {name: "OK"}}
    settle()
    assert configs(admin, "topic", name) == {}


def test_broker_configs(admin, settle):
    assert change(admin, "broker", "5", {"message.max.bytes": "2000000"}) == "OK"
    settle()
    assert configs(admin, "broker", "5") == {"message.max.bytes": "2000000"}
    static = configs(admin, "broker", "5", "static")
    assert (static["broker.rack"], static["ssl.keystore.password"]) == ("rack-5", None)

    assert admin.reset_configs([ConfigResource("broker", "5", ["message.max.bytes"])]) == {"broker": {"5": "OK"}}
    settle()
    assert configs(admin, "broker", "5") == {}
    assert "InvalidRequestError" in change(admin, "broker", "5", {"node.id": "9"}, raise_on_unknown=False)


def test_elections(admin, settle):
    topic = "kafka-python-displaced"
    for want in (errors.NoError, errors.ElectionNotNeededError):
        (result,) = admin.elect_leaders(PREFERRED_ELECTION, {topic: [1]}).replica_election_results
        assert [(p.partition_id, errors.for_code(p.error_code)) for p in result.partition_result] == [(1, want)]
        settle()
        assert partitions(admin, topic, "leader_id") == {0: 4, 1: 6, 2: 4}
