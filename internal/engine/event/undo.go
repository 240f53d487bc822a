package event

// Rewind links a run that was closed to the one that has taken its place. Both hold it.
type Rewind struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Step is the first that the new run makes anew.
	Step string `json:"step"`
	// KeyNonce gives the new run keys of its own. Its [Start.Nonce] is that of the old run, so that the
	// digests and the sealed secrets which it takes over still hold.
	KeyNonce string `json:"key_nonce"`
	// Copied is how many events of the new run, its start included, came with it from the old one.
	Copied int `json:"copied"`
	// Generation counts the rewinds that have led to the new run.
	Generation int `json:"generation"`
}

// NothingToUndo is the [Call.Undo] of a call that leaves nothing to take back.
const NothingToUndo = "none"
