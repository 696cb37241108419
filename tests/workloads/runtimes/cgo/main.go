// Usage: cgo SCENE
// Spins on one side or the other of a call between Go and C.
package main

// void c_outer(void);
// void c_calls_back(void);
// void c_starts_thread(void);
import "C"
import "os"

var sink int

//go:noinline
func spin() {
	for {
		sink++
	}
}

//export calledBack
func calledBack() { spin() }

//go:noinline
func enter(scene string) {
	switch scene {
	case "out":
		C.c_outer()
	case "back":
		C.c_calls_back()
	case "thread":
		C.c_starts_thread()
	}
}

func main() { enter(os.Args[1]) }
