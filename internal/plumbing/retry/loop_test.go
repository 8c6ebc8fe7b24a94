package retry

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestALoopStepsWhenDueOrWokenAndEndsAfterItsLastStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		var steps []int
		began, delays := time.Now(), []time.Duration{5 * time.Second, UntilWoken, time.Hour, time.Hour, time.Second}
		at := func(seconds time.Duration) { time.Sleep(time.Until(began.Add(seconds * time.Second))) }
		loop := StartLoop(ctx, &running, time.Second, func() time.Duration {
			steps = append(steps, int(time.Since(began).Seconds()))
			time.Sleep(2 * time.Second)
			return delays[len(steps)-1]
		})
		at(100)
		loop.Wake()
		at(101)
		// Two wake-ups during a step count as one.
		loop.Wake()
		loop.Wake()
		at(200)
		loop.Wake()
		at(201)
		cancel()
		running.Wait()
		loop.Wake()
		synctest.Wait()
		if want := []int{1, 8, 100, 102, 200}; !slices.Equal(steps, want) || time.Since(began) != 202*time.Second {
			t.Errorf("steps began at %v, want %v, and the loop ended after %v", steps, want, time.Since(began))
		}
	})
}
