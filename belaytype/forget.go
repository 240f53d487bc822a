package belaytype

// ForgetOptions says what belay.Runtime.Forget erases.
type ForgetOptions struct {
	// Exactly one of these is set: a run, the runs of a session, or those of a scope.
	RunID, Session, Scope string
	// Within, if set, is a scope outside which nothing is found, as for a request that a tenant makes.
	Within string
	// DryRun reports what would be erased, and erases nothing.
	DryRun bool
}

// ForgetReport is what belay.Runtime.Forget has done.
type ForgetReport struct {
	Forgotten []ForgottenRun `json:"forgotten"`
	// Kept lists the runs that were to be forgotten, and must stay for now.
	Kept []KeptRun `json:"kept"`
	// The rest count the other places from which the runs were erased. Reservations counts once_by values.
	Sessions     int `json:"sessions"`
	Reservations int `json:"reservations"`
	Lessons      int `json:"lessons"`
	Alerts       int `json:"alerts"`
}

// ForgottenRun is a run that has been erased.
type ForgottenRun struct {
	RunID string `json:"run_id"`
	// Reason is empty for a run that was asked for. For any other, it says which copy the run held.
	Reason string `json:"reason,omitempty"`
}
