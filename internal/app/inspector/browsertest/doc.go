// Package browsertest uses the inspector of a real belay program through headless
// Chromium. It is a module of its own, so that Belay does not depend on chromedp.
//
// The variable BELAY names the program; without it, one is built.
package browsertest
