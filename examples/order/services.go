package main

import (
	"context"
	"fmt"
	"io"

	"github.com/belay/belay"
)

// services stands in for a warehouse, a payment provider and a carrier. Each writes a line to
// the log whenever it acts, and none drops a repeat.
type services struct{ log io.Writer }

func (s *services) reserve(_ context.Context, o order) (string, error) {
	fmt.Fprintln(s.log, "reserved the stock for", o.ID)
	return "reserved", nil
}

func (s *services) release(_ context.Context, o order, _ string) error {
	fmt.Fprintln(s.log, "freed the stock for", o.ID)
	return nil
}

func (s *services) charge(_ context.Context, o order) (receipt, error) {
	r := receipt{Charge: "ch_" + o.ID}
	fmt.Fprintln(s.log, "charged", r.Charge)
	return r, nil
}

func (s *services) refund(_ context.Context, _ order, r receipt) error {
	fmt.Fprintln(s.log, "refunded", r.Charge)
	return nil
}

func (s *services) ship(_ context.Context, o order) (string, error) {
	if o.City == "Atlantis" {
		// Fail says that nothing was shipped, and that no retry would help.
		return "", belay.Fail(fmt.Errorf("no carrier delivers to %s", o.City))
	}
	fmt.Fprintln(s.log, "shipped", o.ID, "to", o.City)
	return "shipped", nil
}
