// Package bench measures sbx against baselines, as ratios within one run.
// "make bench" runs it at full size. A plain "go test" runs it at a size that
// shows only that every row still works; no figure ever fails it.
package bench
