package demo

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/belay/belay/internal/lists"
)

// charge books every valid request. It knows nothing of idempotency keys.
func (w *services) charge(rw http.ResponseWriter, r *http.Request) {
	var bill Bill
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &bill) != nil || bill.Cents <= 0 {
		const message = "cents must be an integer"
		w.record(Beat{Who: "service", Text: "422 " + message})
		refuse(rw, http.StatusUnprocessableEntity, message)
		return
	}
	charge, killed := w.book(bill)
	if killed {
		<-r.Context().Done()
		return
	}
	reply(rw, http.StatusCreated, charge)
}

func (w *services) book(bill Bill) (charge Charge, killed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	charge = Charge{ID: fmt.Sprintf("ch_%d", len(w.ledger)+1), Bill: bill}
	beat := Beat{Who: "service", Text: fmt.Sprintf("%s charges %s", charge.ID, bill.Cents)}
	if _, beat.Trouble = w.find(bill.Invoice); beat.Trouble {
		beat.Text += " AGAIN"
	}
	w.ledger = append(w.ledger, charge)
	w.note(beat)

	if killed = w.scenario.kill && w.agent.Kill() == nil; killed {
		w.scenario.kill = false
		w.note(Beat{Who: "process", Text: "kill -9 before the reply", Trouble: true})
	}
	return charge, killed
}

func (w *services) refund(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.ledger, func(c Charge) bool { return c.ID == r.PathValue("id") && !c.Refunded })
	if i < 0 {
		refuse(rw, http.StatusNotFound, "no such charge stands")
		return
	}
	charge := &w.ledger[i]
	charge.Refunded = true
	w.note(Beat{Who: "service", Text: fmt.Sprintf("%s refunds %s", charge.ID, charge.Cents)})
	reply(rw, http.StatusOK, charge)
}

// ship is the carrier, which refuses every parcel.
func (w *services) ship(rw http.ResponseWriter, _ *http.Request) {
	const message = "no delivery to this address"
	w.record(Beat{Who: "service", Text: "409 " + message, Trouble: true})
	refuse(rw, http.StatusConflict, message)
}

func (w *services) lookUp(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	invoice := r.PathValue("invoice")
	charge, found := w.find(invoice)
	if !found {
		w.note(Beat{Who: "service", Text: fmt.Sprintf("lookup of %s finds nothing", invoice)})
		refuse(rw, http.StatusNotFound, "no such charge")
		return
	}
	w.note(Beat{Who: "service", Text: fmt.Sprintf("lookup of %s finds %s", invoice, charge.ID)})
	reply(rw, http.StatusOK, charge)
}

func (w *services) find(invoice string) (Charge, bool) {
	charge := lists.First(w.ledger, func(c Charge) bool { return c.Invoice == invoice })
	return charge, charge.ID != ""
}

func (w *services) invoice(rw http.ResponseWriter, _ *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	reply(rw, http.StatusOK, map[string]string{"invoice": w.scenario.bill.Invoice, "due": w.scenario.bill.Cents.String()})
}

func down(rw http.ResponseWriter, _ *http.Request) {
	refuse(rw, http.StatusServiceUnavailable, "the invoice database is down")
}
