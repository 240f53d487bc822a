package gateway_test

import (
	"testing"

	"github.com/belay/belay"
)

func TestAReplayedCallIsNotTakenForAnEqualOneWhoseAnswerNeverArrived(t *testing.T) {
	scenario(t, func(r *rig) {
		service, _ := r.offer("charge", belay.Write)
		r.start(charge, charge, done)
		r.in("1", "Attempt 1.", "charge").gets("<charge>")
		for _, start := range []string{"2", "3"} {
			r.in(start, "Attempt 2.", "charge").finishes(toolKinds[0], service)
		}
		r.equal("charges", service.count(), 1)
	})
}
