// Command api takes the shop's orders. It knows where nothing is, except through its environment.
package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

type order struct {
	Item    string `json:"item"`
	Invoice int    `json:"invoice"`
}

type shop struct{ db *pgxpool.Pool }

func main() {
	db, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/orders", func(w http.ResponseWriter, r *http.Request) {
		if err := (shop{db}).serve(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	log.Println("the shop is open")
	log.Fatal(http.ListenAndServe(cmp.Or(os.Getenv("LISTEN_HOST"), "127.0.0.1")+":"+os.Getenv("PORT"), nil))
}

// serve places an order if it is given one, and lists them all.
func (s shop) serve(w http.ResponseWriter, r *http.Request) error {
	added := 0
	if item := r.PostFormValue("item"); item != "" {
		if err := s.place(r.Context(), item); err != nil {
			return err
		}
		added = 1
	}
	today, err := count("orders:"+time.Now().Format(time.DateOnly), added)
	if err != nil {
		return err
	}
	rows, _ := s.db.Query(r.Context(), "SELECT item, invoice FROM orders ORDER BY id") // collecting reports its error
	orders, err := pgx.CollectRows(rows, pgx.RowToStructByPos[order])
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(struct {
		Orders []order `json:"orders"`
		Today  int     `json:"today"`
	}{orders, today})
}

func (s shop) place(ctx context.Context, item string) error {
	answer, err := post(os.Getenv("BILLING_URL")+"/invoices", item)
	if err != nil {
		return err
	}
	invoice, err := strconv.Atoi(answer)
	if err != nil {
		return err
	}
	if _, err := s.db.Exec(ctx, "INSERT INTO orders (item, invoice) VALUES ($1, $2)", item, invoice); err != nil {
		return err
	}
	receipt := fmt.Sprintf("Thank you for buying one %s. Your invoice is number %d.\n", item, invoice)
	if err := os.WriteFile(filepath.Join(os.Getenv("RECEIPTS"), answer+".txt"), []byte(receipt), 0o600); err != nil {
		return err
	}
	_, err = post(os.Getenv("MAIL_URL"), receipt)
	return err
}

func post(url, body string) (string, error) {
	response, err := http.Post(url, "text/plain", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s: %s", url, response.Status, answer)
	}
	return string(answer), err
}

// count adds to a counter in Redis, and returns its value.
func count(key string, added int) (value int, err error) {
	conn, err := net.Dial("tcp", net.JoinHostPort(os.Getenv("CACHE_HOST"), os.Getenv("CACHE_PORT")))
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	fmt.Fprintf(conn, "AUTH %s\r\nINCRBY %s %d\r\n", os.Getenv("CACHE_PASSWORD"), key, added)
	_, err = fmt.Fscanf(bufio.NewReader(conn), "+OK\n:%d\n", &value)
	return value, err
}
