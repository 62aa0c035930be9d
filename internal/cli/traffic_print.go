package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/mattn/go-runewidth"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// trafficPrinter writes exchanges as they come. Their text is already safe for a terminal.
type trafficPrinter struct {
	console *console
	json    bool
	// callerWidth only grows, and is 0 until the heading has been written.
	callerWidth int
}

func (p *trafficPrinter) print(exchanges []stack.Exchange) error {
	if p.json {
		for _, x := range exchanges {
			if err := printJSONLine(x); err != nil {
				return err
			}
		}
		return nil
	}
	if len(exchanges) == 0 {
		return nil
	}
	var out strings.Builder
	headed := p.callerWidth > 0
	for _, x := range exchanges {
		p.callerWidth = max(p.callerWidth, len("CALLER"), runewidth.StringWidth(x.Caller))
	}
	if !headed {
		out.WriteString(p.row("TIME", "CALLER", span{plain, "STATUS"}, "TOOK", "SIZE", "REQUEST"))
	}
	for _, x := range exchanges {
		out.WriteString(p.summary(x))
		details := p.message(">", x.Request) + p.message("<", x.Response)
		if details != "" {
			out.WriteString(details + "\n")
		}
	}
	return p.console.print(out.String())
}

// row has the request last, where its length disturbs no column.
func (p *trafficPrinter) row(when, caller string, status span, took, size, request string) string {
	return fmt.Sprintf("%-12s  %s  %s  %7s  %8s  %s\n", when, runewidth.FillRight(caller, p.callerWidth),
		p.console.out.paint(status.colour, runewidth.FillRight(status.text, len("STATUS"))), took, size, request)
}

func (p *trafficPrinter) summary(x stack.Exchange) string {
	status := span{green, strconv.Itoa(x.Status)}
	switch {
	case x.Status == 0:
		status = span{yellow, "-"}
	case x.Status >= http.StatusInternalServerError:
		status.colour = red
	case x.Status >= http.StatusBadRequest:
		status.colour = yellow
	}
	request := x.Method + " " + x.Path
	remark := func(c colour, words string) { request += "  " + p.console.out.paint(c, "["+words+"]") }
	if x.Open {
		remark(cyan, "open")
	}
	if x.GRPCStatus != "" && x.GRPCStatus != "0" {
		remark(yellow, "grpc-status "+x.GRPCStatus)
	}
	if x.Error != "" {
		remark(yellow, x.Error)
	}
	layout := "15:04:05.000"
	if time.Since(x.Time) > 24*time.Hour {
		layout = "Jan 02 15:04"
	}
	return p.row(x.Time.Local().Format(layout), cmp.Or(x.Caller, "-"), status, exchangeDuration(x.DurationMS), bodySize(x.Response.Size), request)
}

// message writes headers and a body with an arrow before each line, as curl does.
func (p *trafficPrinter) message(arrow string, m stack.Message) string {
	var out strings.Builder
	line := func(c colour, s string) {
		out.WriteString(strings.TrimRight("  "+p.console.out.paint(dim, arrow)+" "+p.console.out.paint(c, s), " ") + "\n")
	}
	fields := func(header map[string][]string) {
		for _, name := range slices.Sorted(maps.Keys(header)) {
			for _, value := range header[name] {
				line(plain, name+": "+value)
			}
		}
	}
	if fields(m.Headers); m.HeadersTruncated {
		line(dim, "[some headers were not kept]")
	}
	if out.Len() > 0 && m.Body+m.BodyOmitted != "" {
		line(plain, "")
	}
	for content := range strings.Lines(m.Body) {
		line(plain, strings.TrimRight(content, "\r\n"))
	}
	if m.BodyOmitted != "" {
		line(dim, fmt.Sprintf("[%s, %s]", bodySize(m.Size), m.BodyOmitted))
	} else if m.BodyTruncated {
		line(dim, fmt.Sprintf("[truncated; %s passed in all]", bodySize(m.Size)))
	}
	fields(m.Trailers)
	return out.String()
}

func exchangeDuration(milliseconds float64) string {
	switch {
	case milliseconds < 10:
		return fmt.Sprintf("%.1fms", milliseconds)
	case milliseconds < 1000:
		return fmt.Sprintf("%.0fms", milliseconds)
	}
	return text.Duration(time.Duration(milliseconds * float64(time.Millisecond)))
}

func bodySize(bytes int64) string { return units.BytesSize(float64(bytes)) }
