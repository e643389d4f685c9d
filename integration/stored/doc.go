// Package stored tests that what a released sbx left in the state directory
// keeps opening.
//
// testdata/v1 was written by the first release, for the workspace /home/dev/app.
// testdata/checkpoints-v2 is a checkpoint store of format 2, for the same path.
// Never regenerate them: a new format gets a directory of its own.
package stored
