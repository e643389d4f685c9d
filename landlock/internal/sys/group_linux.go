package sys

// In a group of sandboxes, a keeper's children are helpers and theirs are
// supervisors. Each supervisor is a subreaper, so everything that a command
// starts stays below those two generations.
const ownGenerations = 2

// Commands lists the processes of all the commands below a keeper.
func Commands(keeper int) (found []Process) {
	generation := map[int]int{}
	for _, process := range Descendants(keeper) {
		if generation[process.PID] = generation[process.Parent] + 1; generation[process.PID] > ownGenerations {
			found = append(found, process)
		}
	}
	return found
}

// SupervisorOf returns the supervisor below a keeper whose command a process
// belongs to, or 0 if it belongs to none.
func SupervisorOf(process Process, keeper int) int {
	var ancestors []int
	for ok := true; ok; process, ok = ReadProcess(process.Parent) {
		if process.Parent == keeper && len(ancestors) >= ownGenerations {
			return ancestors[len(ancestors)-ownGenerations]
		}
		if process.Parent == keeper || process.Parent <= 1 {
			break
		}
		ancestors = append(ancestors, process.Parent)
	}
	return 0
}
