.PHONY: bench-checkpoint test-checkpoint-long

# Builds a repository of 100,000 files, which takes a minute and about 500 MB.
bench-checkpoint:
	$(GO) test -trimpath -run '^$$' -bench RepeatCheckpoint -benchtime 15x -timeout 30m ./internal/tools/checkpoint

test-checkpoint-long:
	$(GO) test -trimpath -count=1 -run 'RandomTree|KilledBefore' -timeout 30m ./internal/tools/checkpoint -seeds 600
