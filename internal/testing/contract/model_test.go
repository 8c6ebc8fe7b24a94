package contract

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

// kafkaOnly says why a test cannot apply to the model.
var kafkaOnly = map[string]string{
	"TestKafkaGoReturnsMarkersAsMessages":            "it is about another client library, over TCP",
	"TestMarkersNeedAClusterRightAndIgnoreTopicACLs": "the model enforces no ACLs",
	"TestEpochEndNeedsDescribe":                      "the model enforces no ACLs",
	"TestDescribeProducersNeedsRead":                 "the model enforces no ACLs",
	"TestOnlyAWildcardDenyShutsOutTheMirror":         "the model enforces no ACLs",
}

var onBoth = []func(*testing.T){
	TestTopicAdministration,
	TestACLsNeedAnAuthorizer,
	TestConsumersStepOverMarkers,
	TestFetchGivesTheFirstBatchWholeAndCutsOffTheLast,
	TestFetchErrors,
	TestFetchSessionTellsOnlyNews,
	TestLongPollEndsWithAWrite,
	TestReadCommittedStopsAtAnOpenTransactionAndListsAbortedOnes,
	TestFillerTakesUnderAByteAnOffset,
	TestTimeRetentionRemovesFillerAtOnce,
	TestLookupsIgnoreTrimmedFillerInASharedSegment,
	TestTrimmedFillerSegmentHidesOnlyTheTimesUpToItsOwn,
	TestRetentionCheckMendsLookupsAfterATrim,
	TestTrimCanEndInsideAFillerBatch,
	TestGroupRebalancesAndDropsASilentMember,
	TestOutsiderCommitsOnlyToAnEmptyGroup,
	TestOutsiderDeletesACommitOfAnEmptyGroup,
	TestOutsiderSetsTheStartOffsetOfAShareGroup,
	TestUncleanElectionShowsInTheEpochsEnd,
	TestCleanerLeavesHolesAndEmptyBatches,
	TestCleanerRemovesTombstonesThatARecordSupersedes,
	TestSegmentIsClosedByTimestampsAndNotByTheClock,
	TestCompactionLagProtectsAWholeSegment,
	TestMarkerTakesOneOffsetAnd78Bytes,
	TestMarkerEpochRulesHoldInEveryDialect,
	TestCoordinatorEpochFencesMarkersAndKeepsTheSequence,
	TestBulkRequestWritesEveryMarkerAndAnswersOnce,
	TestBulkRequestReportsOnlyTheMarkerThatFinishedLast,
	TestBulkRequestGoesOnAfterItsClientHasGone,
	TestHigherEpochStopsABulkRequestUnderWay,
	TestClientCannotChooseOffsets,
	TestHoleUnderADenseHeaderIsNotCaughtProperly,
	TestRecordBytesAreStoredAsSent,
	TestOversizeBatchIsRefused,
	TestCompactedTopicRefusesNullKeys,
	TestDeleteRecordsLimits,
	TestUnacknowledgedWritesLieAboveTheHighWatermark,
	TestReplicatedMarkerHidesALaterRefusal,
	TestCurrentEpochEndsAtTheLogsEndEvenWithoutAWrite,
	TestProducerMemorySurvivesALeaderChange,
	TestDeposedLeaderGivesStaleAnswersWithoutAnError,
	TestOtherBrokersNameASilentLeadersSuccessorWithAHigherEpoch,
	TestSequenceRangeIsWrittenOnce,
	TestMarkerOfEqualEpochKeepsTheSequence,
	TestMarkerOfHigherEpochResetsTheSequence,
	TestBatchOfHigherEpochFencesToo,
	TestFirstSequenceOfAnUnknownProducer,
	TestSequenceWrapsToZero,
	TestProducerMemorySurvivesDeleteRecords,
	TestProducerMemoryExpiresByTheBatchsOwnTimestamp,
	TestRestartExpiresProducerMemory,
	TestTimestampLimitsAndHowToLiftThem,
	TestBrokerMendsAWrongMaxTimestamp,
	TestDeleteHorizonIsAcceptedAndKept,
	TestLogAppendTimeIsLostWhenPassedThrough,
	TestLookupByTimeLandsAtTheFirstMarker,
	TestTimeRetentionWaitsForAMarker,
	TestTrimmedWallClockTimestampsBreakLookups,
	TestFetchReplyCanHoldBatchesAboveItsOwnEnds,
	TestDuplicateIsAcknowledgedWithALogAppendTime,
	TestFetchOverTheQuotaGetsNoPartitionsAndAThrottleTime,
	TestBatchLargerThanTheQuotasWindowIsNeverServed,
	TestFetchThatFillsTheQuotasWindowIsThrottledWhereASmallerOneIsServed,
	TestRemoteReadsLeavePartitionsEmptyWithoutAnError,
	TestMarkerRequestThatEndsWithAForeignPartitionGetsNoReply,
	TestMarkerRequestWithAForeignPartitionIsAnsweredOtherwise,
	TestACLListingHoldsOperationsThatTheClientHasNoNameFor,
	TestConnectionServesOneRequestAtATimeAndWaitsForReplication,
	TestSequencesRefuseTheBatchBehindAFailureButNoMarker,
	TestNothingGuardsTheBatchBehindAMarkerOrAProducersFirstBatch,
	TestMarkerWaitsForTheReplicasOfABatchBeforeIt,
	TestEpochRisesWithEachTransactionInEveryPartition,
}

// onModel reports whether a test is running as a part of TestModel.
func onModel(t testing.TB) bool { return strings.HasPrefix(t.Name(), "TestModel/") }

func nameOf(test func(*testing.T)) string {
	return strings.TrimPrefix(filepath.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()), ".")
}

func TestModel(t *testing.T) {
	for _, test := range onBoth {
		// Each test has a model of its own.
		t.Run(nameOf(test), func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func TestModelIsSparedNoTestWithoutAReason(t *testing.T) {
	files, err := filepath.Glob("*_test.go")
	must(t, err)
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			name := match[1]
			listed := slices.ContainsFunc(onBoth, func(test func(*testing.T)) bool { return nameOf(test) == name })
			if !listed && kafkaOnly[name] == "" && !strings.HasPrefix(name, "TestModel") {
				t.Errorf("add %s to onBoth, or to kafkaOnly with a reason", name)
			}
		}
	}
}

func TestModelHasKafkasVersionsAndDefaults(t *testing.T) {
	if version := os.Getenv(kafkatest.VersionVariable); version != "" && version != kafkatest.DefaultVersion {
		t.Skip("the model is one of Kafka " + kafkatest.DefaultVersion)
	}
	original, copied := newPartition(t, singleBroker(t)), newPartition(t, newModel(t, brokermodel.Options{}))
	versions := func(p partition) map[int16][2]int16 {
		ranges := make(map[int16][2]int16)
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = "contract", "1"
		for _, key := range ask[*kmsg.ApiVersionsResponse](p, req).ApiKeys {
			ranges[key.ApiKey] = [2]int16{key.MinVersion, key.MaxVersion}
		}
		return ranges
	}
	want := versions(original)
	for key, got := range versions(copied) {
		expect(t, kmsg.NameForKey(key), got, want[key])
	}

	configs := func(p partition) map[string]string {
		values := make(map[string]string)
		req := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: p.topic}}}
		for _, config := range ask[*kmsg.DescribeConfigsResponse](p, req).Resources[0].Configs {
			values[config.Name] = *config.Value
		}
		delete(values, "segment.index.bytes") // Test brokers set their own.
		return values
	}
	defaults := configs(original)
	for name, got := range configs(copied) {
		expect(t, name, got, defaults[name])
	}
}
