// Package compat holds every build to what releases have promised: that programs go on working, and that stored data opens.
//
// Its testdata has a baseline of each interface, and a data directory of each release, which its tests open. The rest of the
// package is for tests elsewhere, which know an interface or a page of the manual. See docs/compatibility.md.
package compat

//go:generate go test ../cli ../config -run ^TestTheReferenceIsCurrent -rewrite-manual
