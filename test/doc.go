// Package test holds the scenario tests, which drive Belay through its public API with
// scripted models and count effects at the services. README.md names the test
// for each guarantee.
package test
