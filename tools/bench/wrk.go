package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// wrk loads a URL for three seconds, and returns the requests and the bytes a second.
func wrk(ctx context.Context, connections int, url string) (requests, bytes float64, err error) {
	report, err := tool{}.output(ctx, "wrk", "-t1", "-c"+strconv.Itoa(connections), "-d3s", "--timeout", "10s", url)
	if err != nil {
		return 0, 0, err
	}
	return parseWrk(report)
}

var wrkRates = regexp.MustCompile(`Requests/sec:\s+([\d.]+)\s+Transfer/sec:\s+([\d.]+)([KMGT]?B)`)

// parseWrk refuses a run with errors, since failing is faster than working.
func parseWrk(report string) (requests, bytes float64, err error) {
	match := wrkRates.FindStringSubmatch(report)
	if match == nil || strings.Contains(report, "Non-2xx") || strings.Contains(report, "Socket errors") {
		return 0, 0, fmt.Errorf("wrk did not run cleanly:\n%s", report)
	}
	requests, requestsErr := strconv.ParseFloat(match[1], 64)
	bytes, bytesErr := strconv.ParseFloat(match[2], 64)
	return requests, bytes * math.Pow(1024, float64(strings.IndexByte("BKMGT", match[3][0]))), cmp.Or(requestsErr, bytesErr)
}
