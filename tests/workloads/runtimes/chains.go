// Usage: chains SCENE
// Spins in a known chain of calls. First it prints that chain as the runtime sees it, outermost first.
package main

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

var sink int
var kept [1 << 16]*node

type node struct {
	next *node
	load [6]int
}

//go:noinline
func report() {
	places := make([]uintptr, 2000)
	frames := runtime.CallersFrames(places[:runtime.Callers(3, places)])
	text := ""
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		text = fmt.Sprintf("%s %s:%d\t", frame.Function, frame.File, frame.Line) + text
	}
	fmt.Println(text)
}

// leaf has no frame.
//
//go:noinline
func leaf(n int) int {
	for i := 0; i < 3; i++ {
		n = n*31 + i
	}
	return n
}

// framed spends most of its time in its prologue and epilogue.
//
//go:noinline
func framed(n int) int { return leaf(n) + 1 }

//go:noinline
func spin(work func()) {
	report()
	for {
		work()
	}
}

func inner(work func())  { spin(work) }
func middle(work func()) { inner(work) }

//go:noinline
func outer(work func()) { middle(work) }

//go:noinline
func descend(depth int, work func()) {
	var load [32]int
	if depth == 0 {
		outer(work)
	} else {
		descend(depth-1, work)
	}
	sink += load[sink&31]
}

//go:noinline
func grow(depth int) int {
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + 1
}

func calls() { sink = framed(sink) }

func clock() { sink += time.Now().Nanosecond() }

// churn keeps the collector, the scheduler and the growing of stacks busy.
func churn() {
	done := make(chan int)
	go func() { done <- grow(500) }()
	for i := 0; i < 200; i++ {
		sink = (sink + 7919) % len(kept)
		kept[sink] = &node{next: &node{}}
	}
	<-done
}

// fault panics through a signal.
func fault() {
	defer func() {
		recover()
		for i := 0; i < 10000; i++ {
			calls()
		}
	}()
	sink = follow(kept[0])
}

//go:noinline
func follow(n *node) int { return n.load[0] }

func main() {
	switch os.Args[1] {
	case "calls":
		outer(calls)
	case "deep":
		descend(1000, calls)
	case "clock":
		outer(clock)
	case "churn":
		outer(churn)
	case "fault":
		outer(fault)
	}
}
