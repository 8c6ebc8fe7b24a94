package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"go.uber.org/multierr"
)

// hostProcess is the soak's handle on one host, from one of its processes to the next.
type hostProcess struct {
	order hostOrder
	// files is how the paths of its log and its profiles begin.
	files string

	process   *exec.Cmd
	questions io.WriteCloser
	answers   *json.Decoder
}

func (h *hostProcess) start() error {
	self, selfErr := os.Executable()
	order, encodeErr := json.Marshal(h.order)
	log, logErr := os.OpenFile(h.files+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	defer func() { _ = log.Close() }()
	process := exec.Command(self)
	process.Env, process.Stderr = append(os.Environ(), hostVariable+"="+string(order)), log
	questions, inErr := process.StdinPipe()
	answers, outErr := process.StdoutPipe()
	if err := multierr.Combine(selfErr, encodeErr, logErr, inErr, outErr); err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	h.process, h.questions, h.answers = process, questions, json.NewDecoder(answers)
	return nil
}

// usage has the host replace its profiles of that name, too.
func (h *hostProcess) usage(ctx context.Context, profiles string) (now usage, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	process := h.process.Process
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()
	if err = json.NewEncoder(h.questions).Encode(h.files + "-" + profiles); err == nil {
		err = h.answers.Decode(&now)
	}
	if err != nil {
		return now, fmt.Errorf("a host does not answer (%w): see %s.log", err, h.files)
	}
	return now, nil
}

// shutDown returns an error unless the host ends in good order.
func (h *hostProcess) shutDown() error {
	process := h.process
	h.process = nil
	defer time.AfterFunc(patience, func() { _ = process.Process.Kill() }).Stop()
	if err := multierr.Append(h.questions.Close(), process.Wait()); err != nil {
		return fmt.Errorf("shutting a host down: %w: see %s.log", err, h.files)
	}
	return nil
}

// kill returns an error if the host had ended by itself.
func (h *hostProcess) kill() error {
	process := h.process
	if h.process = nil; process == nil {
		return nil
	}
	_ = process.Process.Kill() // Wait tells more.
	if err := process.Wait(); process.ProcessState.Exited() {
		return fmt.Errorf("a host ended by itself (%w): see %s.log", err, h.files)
	}
	return nil
}
