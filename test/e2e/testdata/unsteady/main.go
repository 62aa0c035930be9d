// Command unsteady is a server that starts slowly and crashes as its variables say:
//
//	VERSION      what its answers carry
//	START        how long it takes to start
//	BUSY         "true" to compute meanwhile, and not sleep
//	LISTEN_EARLY "true" to listen meanwhile, and answer 503
//	CRASH_AFTER  when it exits by itself; never, if unset
//	CRASH_CODE   the code of that exit
//	CRASH_RUNS   how many of a container's runs crash; all, if unset or 0
//
// Times are by the wall clock from its own start, so a loaded machine does not stretch them.
package main

import (
	"cmp"
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

type answer struct {
	Version, Host string
	Age, ReadyFor time.Duration
}

var (
	began   = time.Now()
	readyAt atomic.Pointer[time.Time]
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	if runs := number("CRASH_RUNS"); os.Getenv("CRASH_AFTER") != "" && (runs == 0 || countRun() <= runs) {
		if duration("CRASH_AFTER") == 0 {
			crash() // before it can listen
		}
		time.AfterFunc(duration("CRASH_AFTER")-time.Since(began), crash)
	}
	go start()
	<-stop
}

func start() {
	early := os.Getenv("LISTEN_EARLY") == "true"
	if early {
		listen()
	}
	end := began.Add(duration("START"))
	for busy := os.Getenv("BUSY") == "true"; time.Now().Before(end); {
		if !busy {
			time.Sleep(time.Until(end))
		}
	}
	now := time.Now()
	readyAt.Store(&now)
	if !early {
		listen()
	}
	log.Print("ready")
}

func listen() {
	listener := must(net.Listen("tcp", ":8080"))
	host := must(os.Hostname())
	http.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		ready := readyAt.Load()
		if ready == nil {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(answer{os.Getenv("VERSION"), host, time.Since(began), time.Since(*ready)}) // the client has left
	})
	go func() { log.Fatal(http.Serve(listener, nil)) }()
}

func crash() {
	log.Print("crashing, as CRASH_AFTER asks")
	os.Exit(number("CRASH_CODE"))
}

// countRun returns the number of this run. A container's files outlast its restarts.
func countRun() int {
	file := must(os.OpenFile("/runs", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	defer file.Close()
	must(file.WriteString("."))
	return int(must(file.Stat()).Size())
}

func duration(name string) time.Duration {
	return must(time.ParseDuration(cmp.Or(os.Getenv(name), "0")))
}

func number(name string) int { return must(strconv.Atoi(cmp.Or(os.Getenv(name), "0"))) }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
