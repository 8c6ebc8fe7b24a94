package brokermodel

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An api is a kind of request, in the versions of Kafka 4.4.
type api struct {
	min, max int16
	serve    func(*link, kmsg.Request) kmsg.Response
}

func serves[Request kmsg.Request, Response kmsg.Response](minVersion, maxVersion int16, fill func(*link, Request, Response)) api {
	return api{minVersion, maxVersion, func(l *link, request kmsg.Request) kmsg.Response {
		reply := request.ResponseKind()
		fill(l, request.(Request), reply.(Response))
		if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
			return nil
		}
		return reply
	}}
}

var apis = map[kmsg.Key]api{
	kmsg.Produce:                   serves(0, 13, (*link).produce),
	kmsg.Fetch:                     serves(4, 18, (*link).fetch),
	kmsg.ListOffsets:               serves(1, 11, (*link).listOffsets),
	kmsg.Metadata:                  serves(0, 13, (*link).metadata),
	kmsg.OffsetCommit:              serves(2, 10, (*link).offsetCommit),
	kmsg.OffsetFetch:               serves(1, 10, (*link).offsetFetch),
	kmsg.OffsetDelete:              serves(0, 0, (*link).offsetDelete),
	kmsg.FindCoordinator:           serves(0, 6, (*link).findCoordinator),
	kmsg.JoinGroup:                 serves(0, 9, (*link).joinGroup),
	kmsg.Heartbeat:                 serves(0, 4, (*link).heartbeat),
	kmsg.LeaveGroup:                serves(0, 5, (*link).leaveGroup),
	kmsg.SyncGroup:                 serves(0, 5, (*link).syncGroup),
	kmsg.ListGroups:                serves(0, 5, (*link).listGroups),
	kmsg.ApiVersions:               serves(0, 5, (*link).apiVersions),
	kmsg.CreateTopics:              serves(2, 7, (*link).createTopics),
	kmsg.DeleteTopics:              serves(1, 6, (*link).deleteTopics),
	kmsg.DeleteRecords:             serves(0, 2, (*link).deleteRecords),
	kmsg.InitProducerID:            serves(0, 5, (*link).initProducerID),
	kmsg.OffsetForLeaderEpoch:      serves(2, 4, (*link).offsetForLeaderEpoch),
	kmsg.WriteTxnMarkers:           serves(1, 2, (*link).writeTxnMarkers),
	kmsg.DescribeACLs:              serves(1, 3, (*link).describeACLs),
	kmsg.CreateACLs:                serves(1, 3, (*link).createACLs),
	kmsg.DeleteACLs:                serves(1, 3, (*link).deleteACLs),
	kmsg.DescribeConfigs:           serves(1, 4, (*link).describeConfigs),
	kmsg.CreatePartitions:          serves(0, 3, (*link).createPartitions),
	kmsg.IncrementalAlterConfigs:   serves(0, 1, (*link).alterConfigs),
	kmsg.AlterPartitionAssignments: serves(0, 1, (*link).reassign),
	kmsg.DescribeCluster:           serves(0, 2, (*link).describeCluster),
	kmsg.DescribeProducers:         serves(0, 0, (*link).describeProducers),
	kmsg.DescribeTransactions:      serves(0, 0, (*link).describeTransactions),
	kmsg.DescribeShareGroupOffsets: serves(0, 1, (*link).describeShareGroupOffsets),
	kmsg.AlterShareGroupOffsets:    serves(0, 0, (*link).alterShareGroupOffsets),
	kmsg.ListTransactions:          serves(0, 2, (*link).listTransactions),
}

var advertised []kmsg.ApiVersionsResponseApiKey

// The table names the function that reads the list, so the list cannot have an initializer.
func init() {
	for _, key := range slices.Sorted(maps.Keys(apis)) {
		advertised = append(advertised, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MinVersion: apis[key].min, MaxVersion: apis[key].max})
	}
}

func (*link) apiVersions(_ *kmsg.ApiVersionsRequest, reply *kmsg.ApiVersionsResponse) {
	reply.ApiKeys = advertised
}

func codeOf(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}
