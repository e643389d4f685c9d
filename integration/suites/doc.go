// Package suites runs other projects' test suites bare and inside sbx, and compares
// the results. "make test-suites" runs it.
package suites
