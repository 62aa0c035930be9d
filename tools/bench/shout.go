package main

import (
	"context"
	"encoding/json"
	"flag"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// shoutMode makes this program a service that writes numbered lines when a socket tells it to.
const shoutMode = "shout"

const (
	lineSize    = 100
	numberWidth = 10
)

// burst is an order to write Lines lines, PerWrite of them in each system call.
type burst struct{ Lines, PerWrite int }

var padding = strings.Repeat("x", lineSize-numberWidth-1) + "\n"

// appendLine is cheap, so that the time is that of the writing. Its number starts with a 1, to have a fixed width.
func appendLine(buffer []byte, number int) []byte {
	return append(strconv.AppendInt(buffer, 1e9+int64(number), 10), padding...)
}

// numberOf reads a line without its end.
func numberOf(line string) (number int, whole bool) {
	if len(line) != lineSize-1 {
		return 0, false
	}
	number, err := strconv.Atoi(line[1:numberWidth])
	return number, err == nil
}

// shout carries out each burst and answers with its seconds, until the socket closes.
func shout() {
	conn := must(net.Dial("unix", flag.Arg(1)))
	var buffer []byte
	var order burst
	for orders, written := json.NewDecoder(conn), 0; orders.Decode(&order) == nil; {
		began := time.Now()
		for range order.Lines / order.PerWrite {
			buffer = buffer[:0]
			for range order.PerWrite {
				buffer, written = appendLine(buffer, written), written+1
			}
			must(os.Stdout.Write(buffer))
		}
		check(json.NewEncoder(conn).Encode(time.Since(began).Seconds()))
	}
}

// shouter gives the orders.
type shouter struct {
	net.Conn
	answers *json.Decoder
	written int
}

// startShouter passes start the command line of one, and waits for it to call.
func startShouter(t *trial, start func(args []string)) *shouter {
	listener := must(net.Listen("unix", filepath.Join(t.dir, "orders.sock")))
	context.AfterFunc(t.ctx, func() { listener.Close() })
	start([]string{must(os.Executable()), shoutMode, listener.Addr().String()})
	conn := must(listener.Accept())
	context.AfterFunc(t.ctx, func() { conn.Close() })
	return &shouter{Conn: conn, answers: json.NewDecoder(conn)}
}

// rate returns the bytes a second of a burst.
func (s *shouter) rate(order burst) float64 {
	var took float64
	check(json.NewEncoder(s).Encode(order), s.answers.Decode(&took))
	s.written += order.Lines
	return float64(order.Lines*lineSize) / took
}
