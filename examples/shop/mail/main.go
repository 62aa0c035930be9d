// Command mail prints what is posted to it, instead of sending it.
package main

import (
	"cmp"
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	log.Fatal(http.ListenAndServe(cmp.Or(os.Getenv("LISTEN_HOST"), "127.0.0.1")+":"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(os.Stdout, r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})))
}
