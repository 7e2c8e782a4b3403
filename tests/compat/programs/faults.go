// Go turns SIGSEGV and SIGFPE into panics, preempts with SIGURG, and with cgo installs its handlers
// through libc's sigaction, on stacks of its own.
package main

// static int twice(int x) { return 2 * x; }
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

func fault(pointer *int, results chan<- any) {
	defer func() { results <- recover() }()
	*pointer = int(C.twice(1))
}

func main() {
	results := make(chan any)
	for i := 0; i < 200; i++ {
		go fault(nil, results)
	}
	for i := 0; i < 199; i++ {
		<-results
	}
	fmt.Println("recovered:", <-results)

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	syscall.Kill(os.Getpid(), syscall.SIGTERM)
	fmt.Println("got", <-signals, exec.Command("true").Run())
	os.Exit(3)
}
