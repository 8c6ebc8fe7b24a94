package cluster

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

func TestEachLogGetsOneAnswerWhateverTheReplyHolds(t *testing.T) {
	logs := make([]Log, 2)
	for i := range logs {
		logs[i] = Log{TopicPartition: lifecycle.TopicPartition{Topic: "key", Partition: int32(i)}, NameOnCluster: "name"}
	}
	for _, reply := range [][]int32{{0, 1}, {1, 0}, {0}, {0, 0}, {0, 1, 2}, {0, 2}, nil} {
		answers := perLeader(logs, func(_ []Log, set setAnswer) error {
			for _, partition := range reply {
				set("name", partition, Offset{Offset: 10 + int64(partition)})
			}
			return nil
		})
		for _, log := range logs {
			got := answers[log.TopicPartition]
			right := errors.Is(got.Err, ErrNoAnswer)
			if slices.Contains(reply, log.Partition) {
				right = got == Offset{Offset: 10 + int64(log.Partition)}
			}
			if !right || len(answers) != len(logs) {
				t.Errorf("a reply for partitions %v gives %v", reply, answers)
			}
		}
	}
}

func TestGroupingKeepsTheOrderAndLeavesTheInputAlone(t *testing.T) {
	items := []int{10, 11, 20, 12, 21, 30}
	groups := groupBy(items, func(item int) int { return item / 10 })
	if !reflect.DeepEqual(groups, [][]int{{10, 11, 12}, {20, 21}, {30}}) || !slices.Equal(items, []int{10, 11, 20, 12, 21, 30}) {
		t.Errorf("the groups are %v, and the input is now %v", groups, items)
	}
}
