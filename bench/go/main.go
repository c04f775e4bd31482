// The thread rows on goroutines. It takes a row's name and a number of workers, and prints one sample.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Nanoseconds per operation, from the first run that takes long enough.
func timed(operations int, run func(rounds int)) float64 {
	for rounds := 1; ; rounds *= 2 {
		start := time.Now()
		run(rounds)
		if took := time.Since(start); took >= 60*time.Millisecond {
			return float64(took.Nanoseconds()) / float64(rounds*operations)
		}
	}
}

func check(got, wanted int) {
	if got != wanted {
		panic(fmt.Sprint("got ", got, ", wanted ", wanted))
	}
}

// Runs each part as a goroutine, and sums their results.
func sum(parts int, part func(index int) int) int {
	results := make([]int, parts)
	var all sync.WaitGroup
	all.Add(parts)
	for index := range parts {
		go func() {
			results[index] = part(index)
			all.Done()
		}()
	}
	all.Wait()
	total := 0
	for _, result := range results {
		total += result
	}
	return total
}

func contend(goroutines int, holderYields bool) float64 {
	return timed(goroutines, func(rounds int) {
		var mutex sync.Mutex
		counter := 0
		added := sum(goroutines, func(int) int {
			for range rounds {
				mutex.Lock()
				counter++
				if holderYields {
					runtime.Gosched()
				}
				mutex.Unlock()
			}
			return rounds
		})
		check(counter, added)
	})
}

func roundTrips(rounds int) {
	changed := sync.NewCond(new(sync.Mutex))
	turn := 0
	played := sum(2, func(seat int) int {
		for range rounds {
			changed.L.Lock()
			for turn%2 != seat {
				changed.Wait()
			}
			turn++
			changed.Signal()
			changed.L.Unlock()
		}
		return rounds
	})
	check(turn, played)
}

func spawn(body func() int) (join func() int) {
	var done sync.WaitGroup
	var result int
	done.Add(1)
	go func() {
		result = body()
		done.Done()
	}()
	return func() int {
		done.Wait()
		return result
	}
}

func fib(n int) int {
	if n < 2 {
		return n
	}
	join := spawn(func() int { return fib(n - 1) })
	return fib(n-2) + join()
}

func skynet(first, leaves int) int {
	if leaves == 1 {
		return first
	}
	return sum(10, func(index int) int { return skynet(first+index*(leaves/10), leaves/10) })
}

func residentBytes() float64 {
	text, _ := os.ReadFile("/proc/self/statm")
	pages, _ := strconv.Atoi(strings.Fields(string(text))[1])
	return float64(pages * os.Getpagesize())
}

// The bytes that each of so many parked goroutines keeps resident.
func park(count int) (bytes float64) {
	var arrived, open sync.WaitGroup
	arrived.Add(count)
	open.Add(1)
	before := residentBytes()
	go func() {
		arrived.Wait()
		bytes = (residentBytes() - before) / float64(count)
		open.Done()
	}()
	check(sum(count, func(int) int { arrived.Done(); open.Wait(); return 1 }), count)
	return bytes
}

func repeat(operations int, once func()) float64 {
	return timed(operations, func(rounds int) {
		for range rounds {
			once()
		}
	})
}

func measure(row string) float64 {
	var count int
	switch is := func(prefix string) bool { return strings.HasPrefix(row, prefix) }; {
	case is("Yield"):
		return timed(2, func(rounds int) {
			check(sum(2, func(int) int {
				for range rounds {
					runtime.Gosched()
				}
				return rounds
			}), 2*rounds)
		})
	case is("Spawn and join"):
		return repeat(1, func() { check(spawn(func() int { return 7 })(), 7) })
	case is("Mutex, uncontended"):
		return contend(1, false)
	case is("Mutex, 64"), is("Mutex, holder"):
		return contend(64, is("Mutex, holder"))
	case is("Condvar"):
		return timed(1, roundTrips)
	case is("Fork-join"):
		return repeat(10945, func() { check(fib(20), 6765) })
	case is("Skynet"):
		return repeat(1111110, func() { check(skynet(0, 1000000), 499999500000) })
	case is("Spawn, park"):
		fmt.Sscanf(row, "Spawn, park, wake and join %d", &count)
		start := time.Now()
		park(count)
		return float64(time.Since(start).Nanoseconds()) / float64(count)
	case is("Resident"):
		fmt.Sscanf(row, "Resident memory of %d", &count)
		return park(count)
	}
	panic("there is no row " + row)
}

func main() {
	workers, _ := strconv.Atoi(os.Args[2])
	runtime.GOMAXPROCS(workers)
	fmt.Println(measure(os.Args[1]))
}
