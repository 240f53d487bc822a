package server

import (
	"cmp"
	"net/http"

	"github.com/belay/belay"
)

func (a *API) signal(w http.ResponseWriter, r *http.Request) error {
	var signal belay.Signal
	if err := (fields{"name": &signal.Name, "value": &signal.Value, "id": &signal.ID}).read(w, r); err != nil {
		return err
	}
	return a.storeSignal(w, r, signal)
}

// webhook takes a signal from a sender that decides for itself what its body holds. The whole body
// is the value, so all else is in the URL or in a header that such senders set.
func (a *API) webhook(w http.ResponseWriter, r *http.Request) error {
	var id string
	if err := (parameters{"id": &id}).read(r); err != nil {
		return err
	}
	value, err := readJSON(w, r)
	if err != nil {
		return err
	}
	id = cmp.Or(id, r.Header.Get("Idempotency-Key"), r.Header.Get("Webhook-Id"))
	return a.storeSignal(w, r, belay.Signal{Name: r.PathValue("name"), Value: value, ID: id})
}

// storeSignal replies with nothing that the run holds, since the reply may end up in the sender's logs.
func (a *API) storeSignal(w http.ResponseWriter, r *http.Request, signal belay.Signal) error {
	err := cmp.Or(checkID("the signal's name", &signal.Name), checkFilter("the signal's id", signal.ID), checkSize("the signal's value", len(signal.Value)))
	if err == nil {
		err = a.Runtime.SendSignal(r.Context(), r.PathValue("id"), signal)
	}
	return reply(w, map[string]string{"run_id": r.PathValue("id"), "signal": signal.Name}, err)
}
