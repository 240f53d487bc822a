package config

import "cmp"

// RunnableAgent names the agent whose runs the file can start and continue. It is empty if the file has no models.
func (f *File) RunnableAgent() string {
	if len(f.spec.Models) == 0 {
		return ""
	}
	return cmp.Or(f.spec.Name, defaultAgentName)
}
