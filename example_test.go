package sbx_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"strings"

	"github.com/sbx-run/sbx"
	"github.com/sbx-run/sbx/sandbox"
)

func Example() {
	sbx.Init() // first in main

	policy, err := sbx.Load(sbx.Options{Workspace: "."})
	if err != nil {
		log.Fatal(err)
	}
	out, err := policy.Shell(context.Background(), `
		echo hello >greeting && cat greeting
		cp greeting ~/greeting 2>/dev/null || echo home is closed`).CombinedOutput()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(out))
	// Output:
	// hello
	// home is closed
}

func ExamplePolicy_Command() {
	policy, err := sbx.Load(sbx.Options{})
	if err != nil {
		log.Fatal(err)
	}
	cmd := policy.Command(context.Background(), "sort")
	cmd.Stdin = strings.NewReader("pear\napple\n")
	out, err := cmd.Output()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(out))
	// Output:
	// apple
	// pear
}

// Cancelling the context kills every process that the command has started.
func ExamplePolicy_Command_cancel() {
	policy, err := sbx.Load(sbx.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	cmd := policy.Shell(ctx, "sleep 600 & echo ready; wait")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		log.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	fmt.Print(line)
	cancel()
	fmt.Println(errors.Is(cmd.Wait(), context.Canceled))
	// Output:
	// ready
	// true
}

func ExampleReport() {
	policy, err := sbx.Load(sbx.Options{})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(nil)
	defer server.Close()

	cmd := policy.Command(context.Background(), "curl", "--fail", "--noproxy", "", server.URL)
	if exit, ok := errors.AsType[*sbx.ExitError](cmd.Run()); ok {
		for _, denial := range exit.Report.Denials {
			if denial.Kind == sandbox.KindConnect {
				fmt.Println("denied a connection; allow it with", denial.Grant.Flag)
			}
		}
	}
	// Output:
	// denied a connection; allow it with --allow-port
}

func ExamplePolicy_CanWrite() {
	policy, err := sbx.Load(sbx.Options{DenyWrite: []string{"infra"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range []string{"main.go", "infra/main.tf", ".sbx.yaml", "~/.bashrc"} {
		verdict, err := policy.CanWrite(path)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path, verdict.Allowed)
	}
	// Output:
	// main.go true
	// infra/main.tf false
	// .sbx.yaml false
	// ~/.bashrc false
}
