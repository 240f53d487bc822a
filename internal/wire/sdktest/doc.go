// Package sdktest checks package wire against the vendors' own SDKs. It is a
// module of its own so that Belay's users neither fetch nor compile them.
package sdktest
