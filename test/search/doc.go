// Package search tests that runs are found alike in every kind of store, and that erased text is gone from each.
package search
