// Command stage serves a page that asks the orchestra for one note after another.
package main

import (
	_ "embed"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
)

//go:embed index.html
var page string

func main() {
	orchestra, err := url.Parse(os.Getenv("ORCHESTRA_URL"))
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("GET /notes/", httputil.NewSingleHostReverseProxy(orchestra))
	http.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
	fmt.Println("the curtain is up")
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil)) }()
	<-interrupt
	fmt.Println("the curtain falls")
}
