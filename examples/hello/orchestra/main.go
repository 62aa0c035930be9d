// Command orchestra is one player: ask it for a note, and it plays it.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
)

var odeToJoy = strings.Fields("E E F G G F E D C C D E E D D")

func main() {
	http.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("GET /notes/{n}", func(w http.ResponseWriter, r *http.Request) {
		n, err := strconv.Atoi(r.PathValue("n"))
		if err != nil || n < 0 {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, "%s, %s, by player %d\n", odeToJoy[n%len(odeToJoy)], os.Getenv("TEMPO"), os.Getpid())
	})
	fmt.Printf("player %d takes a seat at port %s\n", os.Getpid(), os.Getenv("PORT"))
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil)) }()
	<-interrupt
	fmt.Printf("player %d takes a bow\n", os.Getpid())
}
