package cli

import (
	"errors"
	"strings"
)

// metadataFlag collects KEY=VALUE pairs. Unlike pflag's map, it leaves commas and quotes in a value alone.
type metadataFlag map[string]string

func (*metadataFlag) String() string { return "" }
func (*metadataFlag) Type() string   { return "pair" }

func (m *metadataFlag) Set(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	if !ok || key == "" {
		return errors.New("write KEY=VALUE, as in user=ann")
	}
	if _, taken := (*m)[key]; taken {
		return errors.New("this key is given twice")
	}
	if *m == nil {
		*m = metadataFlag{}
	}
	(*m)[key] = value
	return nil
}
