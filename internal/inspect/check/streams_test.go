package check

import (
	"reflect"
	"testing"
)

func TestApplicationsAreFoundByTheirTraces(t *testing.T) {
	found := traces{
		topics:        []string{"audit", "orphan-x-changelog", "pay-eu-totals-changelog", "pay-totals-repartition", "receipts"},
		inputs:        map[string][]string{"pay": {"orders"}, "pay-eu": {"orders-eu"}, "filter": {"events"}, "plain consumer": {"audit"}},
		transactional: map[string]int64{"filter-0a1b2c3d-0000-4000-8000-0123456789ab-1": 3, "gone-0a1b2c3d-0000-4000-8000-0123456789ab-1": 4},
		producers:     map[string][]int64{"pay-totals-repartition": {1}, "receipts": {1, 9}, "audit": {3}},
	}.applications()
	if want := []Application{
		{Group: "filter", Topics: []string{"audit", "events"}},
		{Group: "pay", Topics: []string{"orders", "pay-totals-repartition", "receipts"}},
		{Group: "pay-eu", Topics: []string{"orders-eu", "pay-eu-totals-changelog"}},
	}; !reflect.DeepEqual(found, want) {
		t.Errorf("found %+v", found)
	}
}
