// Command state prints the state of its process as main finds it.
package main

import (
	"fmt"

	"example.com/embedder/process"
)

func main() { fmt.Println(process.Settings() + process.Children() + process.FinishedChildren()) }
