package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

var describeLogDirsAPI = api{
	key: kmsg.DescribeLogDirs, minVersion: 1, maxVersion: 5, answer: typed(describeLogDirs),
	layout: structure(nullableArray(structure(stringField, array(int32Field)))),
}

// describeLogDirs lists a replica that has never held a record, and so is nowhere, in the first directory that works.
func describeLogDirs(ctx context.Context, c *call, request *kmsg.DescribeLogDirsRequest, response *kmsg.DescribeLogDirsResponse) error {
	replicas, isBroker := c.service.Replicas(c.caller)
	if response.ErrorCode = codeOf(c.access.Check(acl.Describe, acl.Cluster)); response.ErrorCode != 0 || !isBroker {
		return nil
	}
	img, dirs, wanted := c.service.Image(), replicas.Directories(), map[fetchKey]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			wanted[fetchKey{named(topic.Topic), index}] = true
		}
	}
	if request.Topics == nil {
		if err := c.claim.growAtMostAll(ctx, partitionBytes*int64(img.Topics().PartitionCount())); err != nil {
			return err
		}
	}
	for _, dir := range dirs {
		described := kmsg.DescribeLogDirsResponseDir{Dir: validText(dir.Path), TotalBytes: dir.TotalBytes, UsableBytes: dir.UsableBytes}
		if dir.Failure != nil {
			described.ErrorCode, described.TotalBytes, described.UsableBytes = kerr.KafkaStorageError.Code, -1, -1
		}
		response.Dirs = append(response.Dirs, described)
	}
	working := slices.IndexFunc(dirs, func(dir records.Directory) bool { return dir.Failure == nil })
	for topic := range img.Topics().All() {
		for index, p := range topic.Partitions() {
			if !p.Replicas.Contains(c.node.ID) || request.Topics != nil && !wanted[fetchKey{named(topic.Name()), index}] {
				continue
			}
			at, size := working, int64(0)
			for i, dir := range dirs {
				if bytes, here := dir.Logs[records.Partition{Topic: topic.ID(), Index: index}]; here {
					at, size = i, bytes
				}
			}
			if at >= 0 && dirs[at].Failure == nil {
				listReplica(&response.Dirs[at], topic.Name(), index, size)
			}
		}
	}
	return nil
}

func listReplica(dir *kmsg.DescribeLogDirsResponseDir, topic string, index int32, size int64) {
	if len(dir.Topics) == 0 || dir.Topics[len(dir.Topics)-1].Topic != topic {
		dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: topic})
	}
	last := &dir.Topics[len(dir.Topics)-1]
	last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: size})
}
