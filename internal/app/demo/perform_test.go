package demo

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestAWrongLedgerIsShownAndFailsTheDemo(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	err := Perform(t.Context(), View{Out: &out}, []string{"wasteful"}, func(context.Context, *Stage, *Report) error { return nil })
	if !errors.Is(err, errWrongLedger) || strings.Count(out.String(), "too much") != 2 {
		t.Errorf("got %v after:\n%s", err, &out)
	}
}

func TestALostChargeIsShown(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	View{Out: &out}.printLedgers(&Report{Scenes: []Scene{{Bill: Bill{"17", 4900}}}})
	if got := out.String(); !strings.Contains(got, "invoice 17 is missing") || !strings.Contains(got, "$49.00 too little") {
		t.Errorf("got:\n%s", got)
	}
}
