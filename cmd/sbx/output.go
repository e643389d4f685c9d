package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/sbx-run/sbx/internal/base/text"
)

func sayEach(lines []string) {
	for _, line := range lines {
		say(line)
	}
}

func writeIndentedJSON[T any](out io.Writer, value T) error {
	content, err := text.IndentedJSON(value)
	if err == nil {
		_, err = out.Write(content)
	}
	return err
}

func writeJSONLine[T any](out io.Writer, value T) error {
	line, err := text.JSON(value)
	if err == nil {
		_, err = out.Write(line)
	}
	return err
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// confirm asks on standard error, and reads the answer from standard input.
func confirm(question string) bool {
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err != nil || !isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr) // no echo has ended the line
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
