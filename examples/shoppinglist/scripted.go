package main

import (
	"strings"

	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

var staples = []string{"milk", "eggs", "flour", "butter", "lemons", "sugar"}

// scripted stands in for a model. It adds staples that it has not added before,
// until the tool is content.
func scripted() model.Model {
	return belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		if result := req.Messages[len(req.Messages)-1].Parts[0].Result; result != nil && !result.IsError {
			return belaytest.Say("Done. " + result.Text)
		}
		history := belaytest.Transcript(req)
		for _, name := range staples {
			if !strings.Contains(history, `"`+name+`"`) {
				return belaytest.Call("add_item", item{name})
			}
		}
		return belaytest.Say("I know of nothing else to buy.")
	})
}
