package lifecycle

import (
	"encoding/json"
	"errors"
	"io"
	"testing"
	"time"
)

type errorList []error

func (errorList) Error() string { return "several" }

func (l errorList) Unwrap() []error { return l }

func TestAFaultKeepsItsErrorUntilItIsStored(t *testing.T) {
	var own, read Progress
	own.SetFault(errorList{io.EOF})
	if same := own; same != own || !errors.Is(own.Err(), io.EOF) || own.Fault != "several" {
		t.Errorf("the progress is %+v", own)
	}
	stored, _ := json.Marshal(own)
	if err := json.Unmarshal(stored, &read); err != nil || read.Err().Error() != "several" || errors.Is(read.Err(), io.EOF) {
		t.Errorf("it is read as %+v, %v", read, err)
	}
	if own.Failure = (&Failure{Cause: ErrDiverged}); !errors.Is(own.Err(), ErrDiverged) {
		t.Errorf("a failure gives %v", own.Err())
	}
	if read.SetFault(nil); read != (Progress{}) || read.Err() != nil {
		t.Errorf("it is cleared to %+v", read)
	}
}

func TestASyncHasAnErrorUntilARoundSucceeds(t *testing.T) {
	var status SyncStatus
	if status.SetLastError(io.EOF, time.Unix(1, 0)); !errors.Is(status.Err(), io.EOF) {
		t.Errorf("a failed round gives %v", status.Err())
	}
	if status.LastSuccess = time.Unix(2, 0); status.Err() != nil || status.LastError != "EOF" {
		t.Errorf("after a good round: %+v", status)
	}
}
