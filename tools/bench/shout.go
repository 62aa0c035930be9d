package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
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

func numberOf(line string) (number int, whole bool) {
	if len(line) != lineSize {
		return 0, false
	}
	number, err := strconv.Atoi(line[1:numberWidth])
	return number, err == nil
}

// shout carries out each burst and answers with its seconds, until the socket closes.
func shout(socket string, out io.Writer) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	var buffer []byte
	for orders, written := json.NewDecoder(conn), 0; ; {
		var order burst
		if err := orders.Decode(&order); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		began := time.Now()
		for range order.Lines / order.PerWrite {
			buffer = buffer[:0]
			for range order.PerWrite {
				buffer, written = appendLine(buffer, written), written+1
			}
			if _, err := out.Write(buffer); err != nil {
				return err
			}
		}
		if err := json.NewEncoder(conn).Encode(time.Since(began).Seconds()); err != nil {
			return err
		}
	}
}

// shouter gives the orders.
type shouter struct {
	net.Conn
	answers *json.Decoder
	written int
}

// startShouter passes start the command line of one, and waits for it to call.
func startShouter(ctx context.Context, t *trial, start func(args []string) error) (*shouter, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", filepath.Join(t.dir, "orders.sock"))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	context.AfterFunc(ctx, func() { listener.Close() })
	if err := start([]string{self, shoutMode, listener.Addr().String()}); err != nil {
		return nil, err
	}
	conn, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return &shouter{Conn: conn, answers: json.NewDecoder(conn)}, nil
}

// rates returns the bytes a second of each burst.
func (s *shouter) rates(bursts ...burst) (rates []float64, _ error) {
	for _, order := range bursts {
		var took float64
		if err := json.NewEncoder(s).Encode(order); err != nil {
			return nil, err
		}
		if err := s.answers.Decode(&took); err != nil {
			return nil, err
		}
		rates, s.written = append(rates, float64(order.Lines*lineSize)/took), s.written+order.Lines
	}
	return rates, nil
}

// unmarkedGaps reads a log that should hold the lines from 1 to last, and counts the jumps that no note announces.
func unmarkedGaps(log io.Reader, last int) (unmarked int, _ error) {
	lines, previous, gaps, marked := bufio.NewReader(log), 0, 0, false
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		if number, whole := numberOf(line); whole {
			if number != previous+1 {
				if gaps++; !marked {
					unmarked++
				}
			}
			previous, marked = number, false
		} else if strings.HasPrefix(line, "[tutti] ") && strings.Contains(line, "missing") {
			marked = true
		}
	}
	switch {
	case previous != last:
		return 0, errors.New("the log stops short of its last line")
	case gaps == 0:
		return 0, errors.New("the log has no gap, so something has kept all of it")
	}
	return unmarked, nil
}
