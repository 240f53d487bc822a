// Package belaytype holds the types that package belay shares with Belay's engine. Package
// belay has an alias for each of them, so programs do not need to import this one. It is
// public so that the documentation can show their fields.
//
// The functions of this package serve only the engine, and any release may change them.
package belaytype
