package server

import (
	"errors"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
)

// forget takes the ids in its body, since proxies log paths and queries.
func (a *API) forget(w http.ResponseWriter, r *http.Request) error {
	options := belay.ForgetOptions{Within: access.From(r.Context()).Scope}
	if err := (fields{"run_id": &options.RunID, "session": &options.Session, "scope": &options.Scope, "dry_run": &options.DryRun}).read(w, r); err != nil {
		return err
	}
	report, err := a.Runtime.Forget(r.Context(), options)
	if !errors.Is(err, belay.ErrBusy) || report == nil {
		return reply(w, report, err)
	}
	var body struct {
		errorBody
		*belay.ForgetReport
	}
	body.Error.Message, body.ForgetReport = err.Error(), report
	writeJSON(w, http.StatusConflict, body)
	return nil
}
