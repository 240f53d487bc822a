package server

import (
	"net/http"
	"net/url"
)

// parameters maps each name that a query may have to where its value goes.
type parameters map[string]*string

func (p parameters) read(r *http.Request) error {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequestf("the query is malformed: %v", err)
	}
	for name, given := range values {
		switch {
		case len(given) > 1:
			return badRequestf("the parameter %.40q appears twice", name)
		case p[name] == nil:
			return badRequestf("unknown parameter %.40q; this request takes %s", name, listNames(p))
		}
		*p[name] = given[0]
	}
	return nil
}

// checkFilter checks a name that runs are filtered by, if there is one.
func checkFilter(what, name string) error {
	if name == "" {
		return nil
	}
	return checkID(what, &name)
}

// takeRunID checks the id in a request's path. If the path has none, it moves the
// query's run_id there.
func takeRunID(r *http.Request) error {
	id := r.PathValue("id")
	if id == "" {
		values, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil || len(values["run_id"]) != 1 {
			return badRequestf("name one run, as in ?run_id=invoice-17, with its id escaped")
		}
		id = values.Get("run_id")
		values.Del("run_id")
		rest := *r.URL
		rest.RawQuery = values.Encode()
		r.URL = &rest
		r.SetPathValue("id", id)
	}
	return checkID("the run's id", &id)
}
