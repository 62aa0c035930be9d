// Command billing numbers invoices, in a database that the shop cannot read.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
)

func main() {
	ledger, err := pgxpool.New(context.Background(), os.Getenv("LEDGER_URL"))
	if err == nil {
		_, err = ledger.Exec(context.Background(), "CREATE TABLE IF NOT EXISTS invoices (number serial PRIMARY KEY, item text NOT NULL)")
	}
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("POST /invoices", func(w http.ResponseWriter, r *http.Request) {
		var number int
		item, err := io.ReadAll(r.Body)
		if err == nil {
			err = ledger.QueryRow(r.Context(), "INSERT INTO invoices (item) VALUES ($1) RETURNING number", string(item)).Scan(&number)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, number)
	})
	log.Fatal(http.ListenAndServe(cmp.Or(os.Getenv("LISTEN_HOST"), "127.0.0.1")+":"+os.Getenv("PORT"), nil))
}
