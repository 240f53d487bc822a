package failure

import (
	"net/http"
	"regexp"
)

const machinery = `(command|executable( file)?|binary|program|interpreter|method|tool|module|host(name)?|endpoint|route|handler|session|driver|` +
	`column|field|argument|param(eter)?|option|flag|variable|` + credential + `)`

var (
	nothingThere = phrases(`enoent`, `not found`, `notfound`, `no such \w+`, `(does not|doesnt|do not|dont|did not|not) exists?`, `non ?existent`, `no longer exists`,
		`(could not|cannot|cant|couldnt|unable to|failed to|did not|didnt) (be )?(find|found|locate)`, `(no|zero|0) (\w+ ){0,3}(found|exists?|match\w*)`,
		`(no|zero|0) (results?|rows?|records?|hits|entries)`, `nothing (was )?(found|match\w*)`, `did not match any`)
	// brokenMachinery is the absence of something that the call needs, not of what it looked for.
	brokenMachinery = phrases(machinery+` (is |was )?(not found|(does not|doesnt) exist)`, `(no such|find( the)?) `+machinery, `no module named`, `spawn ~ enoent`,
		`(tool|method|command|module|column) \w+ (\w+ )?not found`, `(sh|bash|dash) (line )?\d+ \w+ not found`, `error while loading shared libraries`)
	// pathLike is a word with a slash or an extension, whose pieces must not be read as prose.
	pathLike = regexp.MustCompile(`\S*(?:[/\\]|\w\.\w)\S*`)
)

// NotFound reports whether a tool's failure says that the thing it looked for is not there,
// such as a file, a record or any match for a search. That is an answer to a read, not a mistake.
// A missing command, method, module or host is not meant.
//
// The status and the message are those of an [Error]. Belay's engine asks this itself, so a route need not.
func NotFound(status int, message string) bool {
	switch status {
	case http.StatusNotFound, http.StatusGone:
		return true
	case 0, http.StatusOK, http.StatusBadRequest, http.StatusUnprocessableEntity:
	default:
		return false
	}
	found := describe(message)
	if found.inner == http.StatusNotFound {
		return true
	}
	return found.inner < http.StatusInternalServerError && nothingThere(fold(ends(found.message))) &&
		!brokenMachinery(fold(pathLike.ReplaceAllString(withoutEchoes(found.message), "path")))
}
