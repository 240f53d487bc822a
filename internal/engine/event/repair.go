package event

// Repair changes what one model is sent, after its provider has rejected a part of a request. The history
// itself stays whole, and other models get all of it.
type Repair struct {
	Route string `json:"route"`
	// Edits replace those of the step's earlier repairs for this route. If the model then answers,
	// they hold for all its later requests.
	Edits Edits `json:"edits"`
	// Summary says what the edits do and why, for a person.
	Summary string `json:"summary"`
}

// Edits holds what is done to the pieces of a request, by a hash of each piece.
type Edits map[string]Edit

// Edit is what is done to one piece of a request.
type Edit string

// The edits.
const (
	FitImage       Edit = "fit_image"
	DropMedia      Edit = "drop_media"
	DropReasoning  Edit = "drop_reasoning"
	FillReasoning  Edit = "fill_reasoning"
	CutArguments   Edit = "cut_arguments"
	AdaptSchema    Edit = "adapt_schema"
	CutDescription Edit = "cut_description"
	LoosenSchema   Edit = "loosen_schema"
)
