package oracle

import "github.com/twmb/franz-go/pkg/kmsg"

var metadataCases = api{
	seeds: requests{
		"by name": metadata(orders, pair),
		"by id":   &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: idOf(orders), Topic: new("")}}},
	},
	listed: requests{
		"all": &kmsg.MetadataRequest{},
		"all, with the operations": &kmsg.MetadataRequest{
			IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true,
		},
		"unknown and bad names, with the operations": &kmsg.MetadataRequest{
			Topics: metadata("unknown", "bad name!").Topics, IncludeTopicAuthorizedOperations: true,
		},
		"an unknown id, with the operations": &kmsg.MetadataRequest{
			Topics: []kmsg.MetadataRequestTopic{{TopicID: idOf("unknown")}}, IncludeTopicAuthorizedOperations: true,
		},
		"a name beside an id": &kmsg.MetadataRequest{
			Topics: []kmsg.MetadataRequestTopic{{TopicID: idOf(orders)}, {Topic: new(audit)}},
		},
		"creating what is unknown": &kmsg.MetadataRequest{
			Topics: metadata(orders, "new", "bad name!", "audit_log").Topics, AllowAutoTopicCreation: true,
		},
	},
}

var describeTopicPartitionsCases = api{
	seeds: requests{
		"two topics":          describePartitions(100, nil, pair, orders),
		"a page of all":       describePartitions(3, from(orders, 1)),
		"a page of the named": describePartitions(3, from(orders, 1), pair, orders, audit, "unknown"),
	},
	listed: requests{
		"all":                                 describePartitions(2000, nil),
		"a page that ends with a topic":       describePartitions(3, from(orders, 0)),
		"a page that ends with the last":      describePartitions(2, from(pair, 0)),
		"a page that ends before an unknown":  describePartitions(3, nil, orders, "unknown", "zzz"),
		"a page that begins with an unknown":  describePartitions(1, from("a", 1), "a", orders),
		"a cursor past the topic's end":       describePartitions(2, from(orders, 7)),
		"a cursor in a topic that is unnamed": describePartitions(100, from(orders, 0), pair),
		"an unknown between two":              describePartitions(4, nil, orders, "other", pair),
	},
}

var createTopicsCases = api{
	oldest: 2,
	seeds: requests{
		"sized":  createTopics(configured(sized("new", 1, 1), "retention.ms", "60000")),
		"placed": createTopics(placed("new", []int32{4, 5})),
	},
	listed: requests{
		"defaults":                       createTopics(sized("new", -1, -1)),
		"good and bad together":          createTopics(sized("new", 2, 2), sized(orders, 1, 1), sized("other", 0, 1)),
		"a name twice, beside others":    createTopics(sized("new", 1, 1), sized("other", 1, 1), sized("new", 2, 1)),
		"names that collide":             validateTopics(sized("a.b", 1, 1), sized("a_b", 1, 1)),
		"an internal name":               validateTopics(sized("__consumer_offsets", 1, 1)),
		"uneven replicas":                createTopics(placed("new", []int32{4, 5}, []int32{6})),
		"many partitions":                validateTopics(sized("new", 9000, 1)),
		"over 10,000 partitions":         validateTopics(sized("new", 10_001, 1)),
		"a bad setting and a bad size":   validateTopics(configured(sized("new", 0, 9), "retention.ms", "x")),
		"a bad setting and a taken name": validateTopics(configured(sized(orders, 1, 1), "retention.ms", "x")),
		"a bad size and a bad factor":    validateTopics(sized("new", 0, 0)),
		"a bad size and a high factor":   validateTopics(sized("new", 0, 9)),
		"a key twice, the first bad":     validateTopics(configured(sized("new", 1, 1), "retention.ms", "x", "retention.ms", "1")),
		"unusual spellings": createTopics(configured(sized("new", 1, 1), "retention.ms", " +007 ", "preallocate", "TRUE",
			"cleanup.policy", "delete , compact", "min.cleanable.dirty.ratio", "1e-4")),
	},
}

var deleteTopicsCases = api{
	oldest: 1,
	seeds: requests{
		"by name": deleteTopics(audit),
		"by id":   deleteRefs(kmsg.DeleteTopicsRequestTopic{TopicID: idOf(lonely)}),
	},
	listed: requests{
		"known and unknown": deleteTopics(audit, "unknown"),
		"an unknown twice":  deleteTopics("unknown", "unknown"),
		"by name and by id": deleteRefs(
			kmsg.DeleteTopicsRequestTopic{TopicID: idOf(audit)}, kmsg.DeleteTopicsRequestTopic{Topic: new(audit)}),
		"two unknown ids": deleteRefs(
			kmsg.DeleteTopicsRequestTopic{TopicID: idOf("unknown")}, kmsg.DeleteTopicsRequestTopic{TopicID: idOf("other")}),
	},
}

var createPartitionsCases = api{
	seeds: requests{
		"sized":  createPartitions(grown(audit, 2)),
		"placed": createPartitions(grown(audit, 2, []int32{5})),
	},
	listed: requests{
		"good and bad together":  createPartitions(grown(audit, 2), grown(orders, 3), grown("unknown", 2)),
		"too many replicas":      createPartitions(grown(audit, 2, []int32{4, 5})),
		"too few replicas":       createPartitions(grown(orders, 4, []int32{4, 5})),
		"a replica twice":        createPartitions(grown(pair, 3, []int32{4, 4})),
		"an unknown topic twice": createPartitions(grown("unknown", 2), grown("unknown", 3)),
	},
}

// The outage has the elections that change something.
var electLeadersCases = api{
	seeds: requests{"preferred": elect(preferred, orders, 0, 1)},
	listed: requests{
		"preferred, everywhere":             elect(preferred, ""),
		"unclean, everywhere":               elect(unclean, ""),
		"an unknown type, everywhere":       elect(2, ""),
		"no partitions of an unknown topic": elect(preferred, "unknown"),
	},
}
