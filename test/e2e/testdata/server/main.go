// Command server is the application that the tests run, as a host process or in a container.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "ssh-key" {
		if err := printAgentKey(); err != nil {
			log.Fatal(err)
		}
		return
	}
	name := os.Getenv("TUTTI_INSTANCE")
	if name == "" {
		name, _ = os.Hostname()
	}
	// It is healthy unless SICK is set, or the file that SICK_FILE names exists.
	http.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		if _, err := os.Stat(os.Getenv("SICK_FILE")); err == nil || os.Getenv("SICK") != "" {
			http.Error(w, "feeling sick", http.StatusServiceUnavailable)
		}
	})
	// /env answers with the variable ?name=, and /call with what the URL in that variable, or ?url=, answers.
	http.HandleFunc("/env", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, os.Getenv(r.URL.Query().Get("name")))
	})
	http.HandleFunc("/call", func(w http.ResponseWriter, r *http.Request) {
		client := http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
		response, err := client.Get(os.Getenv(r.URL.Query().Get("name")) + r.URL.Query().Get("url"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer response.Body.Close()
		w.WriteHeader(response.StatusCode)
		io.Copy(w, response.Body)
	})
	// Any other path answers with VERSION and the instance, after ?wait=DURATION.
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		wait, _ := time.ParseDuration(r.URL.Query().Get("wait"))
		time.Sleep(wait)
		if os.Getenv("SICK") != "" {
			log.Println("served while sick")
		}
		fmt.Fprintln(w, os.Getenv("VERSION"), name)
	})
	// It ends abruptly, as most programs do, so that a dropped request is tutti's fault to prevent.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	go func() { log.Fatal(http.ListenAndServe(":"+os.Getenv("PORT"), nil)) }()
	log.Println("listening on", os.Getenv("PORT"))
	<-ctx.Done()
}
